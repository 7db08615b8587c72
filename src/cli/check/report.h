#pragma once

#include <string>

#include "cli/check/findings.h"
#include "cli/check/tuning.h"

// The findings and the verdict, for people and for scripts. Each ends in a line break.
namespace lockstep::check {

std::string TextReport(const Findings& findings);
std::string JsonReport(const Findings& findings);

std::string TextReport(const Tuning& tuning);
std::string JsonReport(const Tuning& tuning);

}  // namespace lockstep::check
