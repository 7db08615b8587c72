"""Runs an agent of openai-agents that has a tool and an `output_type`: `SCRIPT URL API`.

It prints, as JSON, the arguments that the tool got and the agent's answer.
"""

import asyncio
import json
import sys

import openai
import pydantic
from agents import (
    Agent,
    ModelSettings,
    OpenAIChatCompletionsModel,
    OpenAIResponsesModel,
    Runner,
    function_tool,
    set_tracing_disabled,
)

asked = []


class Weather(pydantic.BaseModel):
    city: str
    degrees: int


@function_tool
def get_temperature(city: str) -> str:
    """Gives the current temperature in a city."""
    asked.append(city)
    return f"It is 17 degrees in {city}."


async def main(url, api):
    set_tracing_disabled(True)
    client = openai.AsyncOpenAI(base_url=url, api_key="unused", max_retries=0, timeout=1800)
    model = {"chat": OpenAIChatCompletionsModel, "responses": OpenAIResponsesModel}[api]
    agent = Agent(
        name="Forecaster",
        model=model("smol", client),
        model_settings=ModelSettings(temperature=0, max_tokens=100),
        tools=[get_temperature],
        output_type=Weather,
    )
    result = await Runner.run(agent, "What is the temperature in Oslo now?", max_turns=3)
    print(json.dumps({"asked": asked, "answer": result.final_output.model_dump()}))


if __name__ == "__main__":
    asyncio.run(main(*sys.argv[1:]))
