{% macro to_euros(cents) -%}
    ({{ cents }} / 100.0)::numeric(10, 2)
{%- endmacro %}

{% macro recent_unless_prod(column) %}
    {%- if target.name != 'prod' %} and {{ column }} > current_date - 3 {% endif -%}
{% endmacro %}

{% macro since_last_run(column) %}
    {% if is_incremental() %}
    where {{ column }} > (select max({{ column }}) from {{ this }})
    {% endif %}
{% endmacro %}
