#pragma once

#include <vector>

#include "base/json_fwd.h"
#include "protocol/chat/template_omissions.h"
#include "protocol/chat/turn.h"
#include "protocol/parsers/output_syntax.h"

namespace lockstep {

// Makes up for the `omissions` by writing tools, past calls and their results into the text of the
// turns, with calls as the parser for `format` reads them. `tools` is a request's list, or null.
// Throws RequestError.
std::vector<Turn> WriteOmittedTools(std::vector<Turn> turns, const Json& tools,
                                    const TemplateOmissions& omissions, CallFormat format);

}  // namespace lockstep
