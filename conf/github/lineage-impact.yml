# Reviews a dbt project's pull requests: one comment that is kept up to date, and the status `lineage/impact`.
# Copy it to .github/workflows/, and require that status in the branch's protection rule.
# docs/guides/impact.md lists its settings.
name: Lineage impact

on:
  pull_request:

permissions:
  contents: read
  pull-requests: write
  statuses: write

concurrency:
  group: lineage-impact-${{ github.event.pull_request.number }}
  cancel-in-progress: true

jobs:
  impact:
    # A fork's pull request gets no secrets, so it can reach neither the warehouse nor the store.
    if: github.event.pull_request.head.repo.full_name == github.repository
    runs-on: ubuntu-latest
    timeout-minutes: 20
    steps:
      - uses: actions/checkout@v4
        with:
          persist-credentials: false

      - uses: actions/setup-python@v5
        with:
          python-version: "3.12"

      # The variable LINEAGE_MINER_PACKAGE is what pip takes for lineage-miner, such as a wheel's URL.
      # dbt pins its own libraries, so each tool has an environment of its own.
      - name: Install
        env:
          PACKAGE: ${{ vars.LINEAGE_MINER_PACKAGE }}
        run: |
          python -m venv "$RUNNER_TEMP/dbt"
          "$RUNNER_TEMP/dbt/bin/pip" install dbt-postgres
          pip install "$PACKAGE"

      # The whole project is compiled, since a selector would miss what a variable changes.
      - name: Compile
        env:
          DBT_ENV_SECRET_PASSWORD: ${{ secrets.DBT_PASSWORD }}
          DBT_SEND_ANONYMOUS_USAGE_STATS: "false"
        run: |
          "$RUNNER_TEMP/dbt/bin/dbt" deps
          "$RUNNER_TEMP/dbt/bin/dbt" compile --target ci

      # Add what the store's bucket needs to be read, such as AWS_ACCESS_KEY_ID.
      - name: Review
        id: review
        env:
          STORE: ${{ vars.LINEAGE_STORE }}
          LINEAGE_MINER_KEY: ${{ secrets.LINEAGE_MINER_KEY }}
        run: |
          code=0
          lineage-miner impact target/manifest.json --store "$STORE" --summary "$RUNNER_TEMP/impact.md" || code=$?
          test -s "$RUNNER_TEMP/impact.md"
          cat "$RUNNER_TEMP/impact.md" >> "$GITHUB_STEP_SUMMARY"
          echo "code=$code" >> "$GITHUB_OUTPUT"

      - name: Comment
        env:
          GH_TOKEN: ${{ github.token }}
          NUMBER: ${{ github.event.pull_request.number }}
        run: |
          own='.[] | select(.user.login == "github-actions[bot]" and (.body | startswith("## Lineage impact"))) | .id'
          id=$(gh api --paginate "repos/$GITHUB_REPOSITORY/issues/$NUMBER/comments" --jq "$own" | tail -n 1)
          if [ -n "$id" ]; then
            gh api --silent -X PATCH "repos/$GITHUB_REPOSITORY/issues/comments/$id" -F body=@"$RUNNER_TEMP/impact.md"
          else
            gh api --silent "repos/$GITHUB_REPOSITORY/issues/$NUMBER/comments" -F body=@"$RUNNER_TEMP/impact.md"
          fi

      - name: Set the status
        if: ${{ !cancelled() }}
        env:
          GH_TOKEN: ${{ github.token }}
          CODE: ${{ steps.review.outputs.code }}
          COMMIT: ${{ github.event.pull_request.head.sha }}
        run: |
          case "$CODE" in
            0) state=success words="Nothing is affected" ;;
            1) state=failure words="Something is affected: see the comment" ;;
            3) state=failure words="Not known: see the comment for the remedy" ;;
            *) state=error words="The review did not run" ;;
          esac
          gh api --silent "repos/$GITHUB_REPOSITORY/statuses/$COMMIT" -f context=lineage/impact -f state="$state" \
            -f description="$words" -f target_url="$GITHUB_SERVER_URL/$GITHUB_REPOSITORY/actions/runs/$GITHUB_RUN_ID"
