"""Puts a question to a server as a LangChain program would. Usage: URL MODEL QUESTION"""

import json
import sys
from typing import Literal

from langchain_core.messages import HumanMessage, ToolMessage
from langchain_openai import ChatOpenAI
from pydantic import BaseModel


class City(BaseModel):
    name: Literal["Berlin", "Paris", "Tokyo"]


class Capital(BaseModel):
    """The capital of a country."""

    city: City
    continent: Literal["Europe", "Asia"]


url, model, question = sys.argv[1:]
chat = ChatOpenAI(
    base_url=url, api_key="unused", model=model, temperature=0, max_tokens=64, max_retries=0
)

whole = chat.invoke(question)
first, *rest = chat.stream(question, stream_usage=True)
streamed = sum(rest, first)

tools = chat.bind_tools([City], tool_choice="City")
call = tools.invoke(question)
first, *pieces = tools.stream(question)
result = ToolMessage("Paris has 2.1 million people.", tool_call_id=call.tool_calls[0]["id"])

answers = {
    "whole": whole,
    "streamed": streamed,
    "structured": chat.with_structured_output(Capital).invoke(question),
    "call": call,
    "streamed call": sum(pieces, first),
    "after call": chat.invoke([HumanMessage(question), call, result]),
}
print(json.dumps({name: answer.model_dump() for name, answer in answers.items()}))
