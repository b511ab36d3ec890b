"""A LangChain agent. Needs the `langchain` extra, langchain-openai, MODEL and OPENAI_API_KEY."""

import os

from langchain.agents import create_agent
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.types import Command

import reach
from reach.client.langchain import get_tools

with reach.Client() as gateway:
    agent = create_agent(
        f"openai:{os.environ['MODEL']}",
        get_tools(gateway),
        system_prompt=gateway.system_prompt(),
        checkpointer=InMemorySaver(),
    )
    # An agent with `acts_for: any` adds user_id and tenant_id here.
    config = {"configurable": {"thread_id": "chat-1", "session_id": "chat-1"}}
    question = "How many days are there from 1 January to 1 March 2025?"
    state = agent.invoke({"messages": [question]}, config)
    while held := state.get("__interrupt__"):
        for call in held:
            input(f"{call.value['prompt']} Press Enter once it has been decided.")
        state = agent.invoke(Command(resume={call.id: True for call in held}), config)

print(state["messages"][-1].content)
