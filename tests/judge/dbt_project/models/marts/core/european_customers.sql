{{ config(materialized='view') }}
select * from {{ ref('customers') }} where region = 'Europe'
