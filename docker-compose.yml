# Autopilot on a made-up fleet, for trying it. docs/containers.md explains each service.
#
#   docker compose up --build --detach
#   docker compose exec api-server cat /state/airflow/simple_auth_manager_passwords.json.generated
name: autopilot

x-autopilot: &autopilot
  build: {context: ., target: autopilot}
  init: true
  volumes: [state:/state, secrets:/secrets:ro]

x-cluster: &cluster
  build: {context: ., target: sample-cluster}
  volumes: [state:/state, secrets:/secrets:ro]

x-prometheus: &prometheus
  image: prom/prometheus:v2.42.0
  user: "50000"
  volumes: [state:/state]

x-airflow: &airflow
  <<: *autopilot
  configs: [{source: autopilot, target: /etc/autopilot/autopilot.yaml}]
  environment:
    AUTOPILOT_CONFIG: /etc/autopilot/autopilot.yaml
    PGPASSFILE: /secrets/pgpass
    # The first command writes an airflow.cfg here, with random keys, and every service shares it.
    AIRFLOW_HOME: /state/airflow
    AIRFLOW__API__BASE_URL: http://127.0.0.1:${AIRFLOW_PORT:-8080}
    AIRFLOW__CORE__DAGS_ARE_PAUSED_AT_CREATION: "False"
    AIRFLOW__CORE__DAGS_FOLDER: /opt/autopilot/dags
    AIRFLOW__CORE__EXECUTION_API_SERVER_URL: http://api-server:8080/execution/
    AIRFLOW__CORE__HOSTNAME_CALLABLE: socket.gethostname
    AIRFLOW__CORE__LOAD_EXAMPLES: "False"
    AIRFLOW__CORE__PARALLELISM: "4"
    AIRFLOW__DATABASE__SQL_ALCHEMY_CONN: postgresql+psycopg://airflow@postgres:5432/airflow
    # The default of 5 s fails tasks on a busy machine.
    AIRFLOW__WORKERS__EXECUTION_API_TIMEOUT: "60"

services:
  # Makes the passwords and the fleet's history, unless an earlier start has.
  setup:
    <<: *autopilot
    command: python -m autopilot.sample setup --secrets /secrets --state /state --cluster https://kubernetes:6443
    volumes: [state:/state, secrets:/secrets]

  postgres:
    image: postgres:17
    environment:
      POSTGRES_USER: airflow
      POSTGRES_PASSWORD_FILE: /secrets/postgres
    volumes: [postgres:/var/lib/postgresql/data, secrets:/secrets:ro]
    healthcheck:
      test: [CMD, pg_isready, --host=127.0.0.1, --port=5432, --username=airflow]
      interval: 3s
      start_period: 2m
    depends_on: &after-setup
      setup: {condition: service_completed_successfully}

  backfill:
    <<: *prometheus
    entrypoint: [sh, -ec]
    command:
      - |
        test -f /state/history.om || exit 0
        promtool tsdb create-blocks-from openmetrics -q --max-block-duration=500h /state/history.om /state/prometheus
        rm /state/history.om
    depends_on: *after-setup

  prometheus:
    <<: *prometheus
    entrypoint: [prometheus]
    command:
      - --config.file=/etc/prometheus/sample.yml
      - --storage.tsdb.path=/state/prometheus
      - --storage.tsdb.retention.time=40d
      - --web.listen-address=0.0.0.0:9090
    configs: [{source: prometheus, target: /etc/prometheus/sample.yml}]
    ports: ["127.0.0.1:${PROMETHEUS_PORT:-9090}:9090"]
    depends_on:
      backfill: {condition: service_completed_successfully}

  etcd:
    <<: *cluster
    command:
      - etcd
      - --data-dir=/state/etcd
      - --listen-client-urls=http://0.0.0.0:2379
      - --advertise-client-urls=http://etcd:2379
      - --listen-peer-urls=http://127.0.0.1:2380
    # It asks for no password, so only the API server can reach it.
    networks: [etcd]
    depends_on: *after-setup

  kubernetes:
    <<: *cluster
    command:
      - kube-apiserver
      - --etcd-servers=http://etcd:2379
      - --bind-address=0.0.0.0
      - --secure-port=6443
      - --advertise-address=127.0.0.1
      - --endpoint-reconciler-type=none
      - --service-cluster-ip-range=127.77.0.0/24
      - --cert-dir=/state/kubernetes
      - --token-auth-file=/secrets/tokens.csv
      - --authorization-mode=RBAC
      - --service-account-issuer=https://kubernetes:6443
      - --service-account-key-file=/secrets/service-accounts.key
      - --service-account-signing-key-file=/secrets/service-accounts.key
    networks: [default, etcd]
    restart: on-failure
    depends_on: [etcd]

  # Creates the workloads, plays their pods, and serves their metrics.
  fleet:
    <<: *autopilot
    command: python -m autopilot.sample serve --kubeconfig /secrets/kubeconfig --listen 0.0.0.0:9100
    healthcheck:
      test: [CMD, python, -c, "import urllib.request as u; u.urlopen('http://127.0.0.1:9100/metrics')"]
      interval: 10s
      start_period: 5m
    depends_on: [kubernetes]

  migrate:
    <<: *airflow
    command: airflow db migrate
    depends_on:
      postgres: {condition: service_healthy}

  api-server:
    <<: *airflow
    command: airflow api-server --host 0.0.0.0 --port 8080
    ports: ["127.0.0.1:${AIRFLOW_PORT:-8080}:8080"]
    healthcheck:
      test: [CMD, python, -c, "import urllib.request as u; u.urlopen('http://127.0.0.1:8080/api/v2/version')"]
      interval: 10s
      start_period: 5m
    depends_on: &after-migrate
      migrate: {condition: service_completed_successfully}

  dag-processor:
    <<: *airflow
    command: airflow dag-processor
    depends_on: *after-migrate

  scheduler:
    <<: *airflow
    command: airflow scheduler --skip-serve-logs
    depends_on:
      api-server: {condition: service_healthy}
      fleet: {condition: service_healthy}
      prometheus: {condition: service_started}

configs:
  autopilot:
    content: |
      warehouse: /state/warehouse
      clusters:
        - name: sample
          kubeconfig: /secrets/kubeconfig
          prometheus: {url: "http://prometheus:9090"}
      waves: {soak_minutes: 0}
  prometheus:
    content: |
      scrape_configs:
        - job_name: fleet
          scrape_interval: 30s
          static_configs: [{targets: ["fleet:9100"]}]
          # The history has no such labels, and each series must carry on from it.
          metric_relabel_configs: [{action: labeldrop, regex: job|instance}]

networks:
  etcd: {internal: true}

volumes:
  postgres:
  secrets:
  state:
