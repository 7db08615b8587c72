#include "protocol/responses/response_store.h"

#include <malloc.h>

#include <cstddef>
#include <string>
#include <utility>

#include <fmt/core.h>
#include <gtest/gtest.h>

#include "protocol/api_error.h"

namespace lockstep {
namespace {

TEST(ResponseStore, KeepsSmallResponsesWithinItsCapacity) {
  constexpr std::size_t kCapacity = 4 << 20;
  constexpr int kResponses = 40'000;
  const auto id = [](int number) { return fmt::format("resp_{:032}", number); };
  const std::size_t before = mallinfo2().uordblks;
  ResponseStore store(kCapacity);
  for (int number = 0; number < kResponses; ++number) {
    StoredResponse response{id(number), {}, std::string(100, 'b')};
    response.body.reserve(1000);  // As text that grew by appends may.
    response.messages.push_back({.role = "user", .content = TextContent(std::string(100, 'm'))});
    response.messages.push_back(
        {.role = "assistant",
         .reasoning = std::string(100, 'r'),
         .tool_calls = {{.name = std::string(40, 'n'), .arguments = std::string(100, 'a')}}});
    store.Put(std::move(response));
  }
  EXPECT_LE(mallinfo2().uordblks, before + kCapacity);
  EXPECT_THROW(store.Get(id(0), "id"), NotFoundError);
  EXPECT_EQ(store.Get(id(kResponses - 2000), "id")->body, std::string(100, 'b'));
}

}  // namespace
}  // namespace lockstep
