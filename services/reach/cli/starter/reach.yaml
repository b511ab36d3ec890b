# Edits take effect while `reach up` runs. `reach check` previews them.

agents:
  assistant:
    key: ${ASSISTANT_KEY}       # in .env; `reach key assistant` makes a new one
    tools: [days_between]       # an agent reaches nothing else
    budget: {calls: 200}        # for each session

operators:
  admin:
    key: ${ADMIN_KEY}
    can: [approve, audit, admin]

connectors:
  # shop:  {type: http, url: "https://shop.example.com", auth: {type: bearer, token: "${SHOP_TOKEN}"}}
  # pets:  {type: openapi, spec: specs/pets.yaml}
  # files: {type: mcp, command: [python, files_server.py]}
  # erp:   {type: sql, url: "sqlite:///erp.db"}

tools:
  "*":
    rate_limit: 60/min          # for each agent and tool

  # get_order:
  #   description: One order, by its number.
  #   connector: shop
  #   request: GET /orders/{id}
  #   input_schema: {type: object, required: [id], properties: {id: {type: string}}}
  #   mask: {phone: last4}
