# DRE_JOB=/folder/with/dre.toml prefect deploy --all --prefect-file deploy/prefect.yaml
name: dre

# The worker has dre installed, so there is no code to fetch.
pull:
  - prefect.deployments.steps.set_working_directory:
      directory: "{{ $DRE_JOB }}"

deployments:
  - name: nightly
    entrypoint: dre.flows.retrain.retrain
    parameters:
      config: dre.toml
    schedules:
      - cron: "0 3 * * *"
        timezone: UTC
    # Prefect's default would queue the runs that collide.
    concurrency_limit:
      limit: 1
      collision_strategy: CANCEL_NEW
    work_pool:
      name: dre

  - name: on-demand
    entrypoint: dre.flows.apply.apply_champion
    work_pool:
      name: dre
