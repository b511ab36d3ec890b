"""A whole agent on the OpenAI SDK. Needs MODEL and OPENAI_API_KEY; run it in the project folder."""

import os

from openai import OpenAI

import reach

model = OpenAI()

with reach.Client() as gateway:
    messages = [
        {"role": "system", "content": gateway.system_prompt()},
        {"role": "user", "content": "How many days are there from 1 January to 1 March 2025?"},
    ]
    while True:
        response = model.chat.completions.create(
            model=os.environ["MODEL"], messages=messages, tools=gateway.tools("openai")
        )
        message = response.choices[0].message
        if not message.tool_calls:
            break
        messages += [message, *gateway.run_tool_calls(message)]

print(message.content)
