# An assistant that answers a customer's questions about their own orders.
agents:
  assistant:
    key: ${ASSISTANT_KEY}
    tools: [query_orders, get_order]
    acts_for: any              # the application says which customer is asking
    budget: {calls: 100}

tools:
  "*":
    inject: {customer: user_id}   # the model neither sees nor sets it
    rate_limit: 120/min
  query_orders:
    aliases: {status: {open: [pending, unshipped], cancelled: [canceled]}}
    examples:
      - {question: "How much have I spent on delivered orders?", args: {status: delivered}}
