#pragma once

#include <gtest/gtest.h>

#include "support/environment.h"

// Like TEST, for a long test that exists only under `./run test --full`.
#define FULL_TEST(suite, name)                                                                    \
  class suite##name : public ::testing::Test {                                                    \
    void TestBody() override;                                                                     \
  };                                                                                              \
  [[maybe_unused]] const bool k##suite##name =                                                    \
      ::lockstep::test::FullRun() &&                                                              \
      ::testing::RegisterTest(#suite, #name, nullptr, nullptr, __FILE__, __LINE__,                \
                              []() -> ::testing::Test* { return new (suite##name); }) != nullptr; \
  void suite##name::TestBody()
