#pragma once

#include <vector>

#include "base/json_fwd.h"
#include "protocol/chat/template_omissions.h"
#include "protocol/chat/turn.h"

namespace lockstep {

class CallMarkup;

// Makes up for the `omissions` by writing tools, past calls and their results into the text of the
// turns, with calls in the `known` markup, or in a JSON list if that is null. `tools` is a
// request's list, or null. Throws RequestError.
std::vector<Turn> WriteOmittedTools(std::vector<Turn> turns, const Json& tools,
                                    const TemplateOmissions& omissions, const CallMarkup* known);

}  // namespace lockstep
