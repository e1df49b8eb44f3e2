# What `mngs schedule` serves, through a work pool instead. See docs/reference/deployment.md.
# Copy both deployments for each data set. Workers need mngs installed, and fetch no code.
name: mngs
prefect-version: 3.10.0
pull: []

definitions:
  pool: &pool
    name: mngs
    job_variables:
      # A worker's process imports Prefect before mngs can switch its analytics off.
      env:
        DO_NOT_TRACK: "1"
        PREFECT_CLOUD_ENABLE_ORCHESTRATION_TELEMETRY: "false"
        PREFECT_TELEMETRY_ENABLE_RESOURCE_METRICS: "false"
  one_at_a_time: &one_at_a_time
    limit: 1
    collision_strategy: CANCEL_NEW

deployments:
  - name: photos
    entrypoint: mngs_flows.indexing.update_dataset
    parameters:
      dataset: photos
      catalog: "{{ $MNGS_CATALOG }}"
      scheduler: "{{ $MNGS_SCHEDULER }}"
    schedules: [{interval: 900}]
    concurrency_limit: *one_at_a_time
    work_pool: *pool

  - name: photos
    entrypoint: mngs_flows.maintenance.maintain_dataset
    parameters:
      dataset: photos
      catalog: "{{ $MNGS_CATALOG }}"
    schedules: [{cron: "30 4 * * 0"}]
    concurrency_limit: *one_at_a_time
    work_pool: *pool
