# Each Friday: the week's closed tasks and their commits, written up once a person agrees.
agents:
  reporter:
    key: ${REPORTER_KEY}
    tools: [weekly_report, closed_tasks, commits_for, write_report]

tools:
  write_report:
    approval_prompt: "Publish the report {name}?"   # a write waits for approval by default

flows:
  weekly_report:
    description: >
      Writes a Markdown report of the tasks closed lately, with their commits. Use it for a
      team's weekly summary. The file is written once an operator approves, and its path returned.
    input_schema:
      type: object
      properties:
        days: {type: integer, minimum: 1, description: "How far to look back; 7 by default."}
    steps:
      tasks:
        tool: closed_tasks
        args: {days: "{{ args.days | default(7) }}"}
      commits:
        for_each: steps.tasks
        parallel: 4
        tool: commits_for
        args: {task: "{{ item.id }}"}
      report:
        tool: write_report
        args:
          name: "{{ now.strftime('%G-W%V') }}"
          text: |
            # Report of {{ now.date() }}

            {{ steps.tasks | length }} tasks were closed.
            {% for task in steps.tasks %}

            ## {{ task.id }}: {{ task.title }}

            {% for commit in steps.commits[loop.index0] %}
            - `{{ commit.hash }}` {{ commit.subject }}
            {% else %}
            No commit names this task.
            {% endfor %}
            {% endfor %}

schedules:
  fridays:
    cron: "0 16 * * fri"
    agent: reporter
    tool: weekly_report
