"""Pod mode, for an Airflow in which Autopilot is not installed.

The DAGs are the same. Each call that a task would make to `tasks` is sent to a pod of Autopilot's image
instead: `launching` sends it, `stage` answers it, and `wire` is what they say to each other.
"""
