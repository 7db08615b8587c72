#pragma once

#include <string>

#include "cli/check/findings.h"

// The findings and the verdict, for people and for scripts. Each ends in a line break.
namespace lockstep::check {

std::string TextReport(const Findings& findings);
std::string JsonReport(const Findings& findings);

}  // namespace lockstep::check
