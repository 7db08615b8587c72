#pragma once

#include <cstdlib>

#include <gtest/gtest.h>

#include "base/log.h"
#include "cuda/emulation/machine.h"

namespace lockstep::test {

// A test that starts on the default machine, and may change it.
class Emulated : public testing::Test {
 protected:
  Emulated() {
    SetLogLevel(LogLevel::kError);
    unsetenv("CUDA_VISIBLE_DEVICES");
    emulation::TheMachine() = {};
  }
  ~Emulated() override { emulation::TheMachine() = {}; }
};

}  // namespace lockstep::test
