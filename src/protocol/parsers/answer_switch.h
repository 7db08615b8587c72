#pragma once

#include <memory>
#include <span>
#include <string>

#include "protocol/parsers/output_parser.h"

namespace lockstep {

// Makes the stage for a text that is either calls or an answer. Text that begins with one of
// `openings` goes to `calls`. Any other goes to `answer`, so that markup inside its strings stays
// text. Blanks before either are dropped. Borrows all three arguments.
std::unique_ptr<OutputParser> MakeAnswerSwitch(std::span<const std::string> openings,
                                               PartSink& calls, PartSink& answer);

}  // namespace lockstep
