#pragma once

#include <string>

#include "protocol/dialects/markup.h"

// A call as Python writes it: NAME(KEY=LITERAL, KEY=LITERAL)
namespace lockstep {

// Its grammar, as a structural::Tag(). Throws RequestError.
std::string PythonCallTag(const Tool& tool);

void WritePythonCall(const PastCall& call, PromptText& out);

}  // namespace lockstep
