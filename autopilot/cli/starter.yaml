# yaml-language-server: $$schema=./autopilot.schema.json
# Autopilot's settings. All are optional, and `autopilot doctor` checks them.

# History, plans and the audit: a folder, s3://BUCKET/PREFIX or bigquery://PROJECT/DATASET.
# Every Airflow worker must see the same one.
$warehouse

clusters:
  - name: default  # names the cluster in the audit, so keep it stable
    # The kubeconfig's context. Left out, it is kubectl's, or in a pod the service account.
    $context
    prometheus:
      $url
      # bearer_token_file: /var/run/secrets/prometheus/token

# Everyone gets advice. Nothing changes until a rule, or the annotation autopilot/mode, opts in.
defaults:
  mode: recommend  # off, recommend, approve or auto
max_mode: approve  # the most that an annotation may ask for

rules:
  # - match: {namespace: "shop-*"}
  #   mode: approve
  #   max_memory: 8Gi

# In dollars. These are rough cloud list prices: put in your own.
prices:
  cpu_core_hour: 0.03
  memory_gib_hour: 0.004
