"""The made-up fleet of docker-compose.yml, as a cluster and as metrics. It is for trying Autopilot alone."""
