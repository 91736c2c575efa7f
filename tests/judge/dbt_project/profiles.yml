shop:
  target: ci
  outputs:
    prod: &prod
      type: postgres
      host: 127.0.0.1
      port: "{{ env_var('PGPORT') | int }}"
      user: dbt
      password: ""
      dbname: "{{ env_var('PGDATABASE') }}"
      schema: analytics
      threads: 1
    ci: {<<: *prod, schema: dbt_pr_42}
