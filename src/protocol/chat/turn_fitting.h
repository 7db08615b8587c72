#pragma once

#include <vector>

#include "protocol/chat/template_demands.h"
#include "protocol/chat/turn.h"

// Rewrites a conversation so that it meets a template's demands. No text is lost, and a turn's
// rewriting never depends on what follows the next reply, so a conversation that grows keeps its
// cached prefix.
namespace lockstep {

// Moves system and developer messages to where the template prints them. If it allows only a first
// one, those that open the conversation are joined, and each later one becomes a reminder within a
// neighbouring message. With `continues`, the last turn stays as it is.
std::vector<Turn> FitInstructions(std::vector<Turn> turns, const TemplateDemands& demands,
                                  bool continues);

// Meets the demands on the order of roles, on empty replies and on the ids of calls.
std::vector<Turn> FitSequence(std::vector<Turn> turns, const TemplateDemands& demands);

}  // namespace lockstep
