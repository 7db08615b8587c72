#pragma once

#include <memory>

#include "protocol/parsers/output_parser.h"
#include "protocol/parsers/output_syntax.h"

// One parser for each family of formats. Each borrows `syntax` and `next`.
namespace lockstep {

// Reasoning up to </think>, with or without the opening tag.
std::unique_ptr<OutputParser> MakeThinkParser(const OutputSyntax& syntax, PartSink& next);

// Harmony's messages: reasoning, content and calls.
std::unique_ptr<OutputParser> MakeHarmonyParser(const OutputSyntax& syntax, PartSink& next);

// Calls in <tool_call> tags, anywhere in the text: kHermes, kQwenXml or both.
std::unique_ptr<OutputParser> MakeTaggedCallParser(const OutputSyntax& syntax, PartSink& next);

// Calls that are JSON objects at the start of the text: kLlama or kJsonList.
std::unique_ptr<OutputParser> MakeBareCallParser(const OutputSyntax& syntax, PartSink& next);

// kArguments.
std::unique_ptr<OutputParser> MakeArgumentsParser(const OutputSyntax& syntax, PartSink& next);

}  // namespace lockstep
