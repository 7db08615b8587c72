#pragma once

#include <string>

#include "grammar/automaton.h"

namespace lockstep::grammar {

// Strings of JSON Schema's format `name`, or null if it is not known. Every one is valid;
// rarities such as leap seconds and quoted mailboxes are left out. Lives as long as the process.
const Automaton* FormatAutomaton(const std::string& name);

}  // namespace lockstep::grammar
