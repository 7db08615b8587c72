// The parts with which the server shares memory and threads among clients.

#include <cstdint>
#include <future>
#include <latch>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include <gtest/gtest.h>

#include "protocol/api_error.h"
#include "protocol/replies/reply_text.h"
#include "protocol/responses/response_store.h"
#include "server/request_memory.h"
#include "server/task_queue.h"

namespace lockstep {
namespace {

constexpr ClientId kFirst{0};
constexpr ClientId kSecond{1};

TEST(RequestMemory, RefusesAFloodButNotTheClientBesideIt) {
  const auto memory = std::make_shared<RequestMemory>(1600, 2);
  std::optional<RequestMemory::Share> flood = memory->Admit(kFirst, 1200);
  EXPECT_THROW(memory->Admit(kFirst, 1), OverloadedError);
  EXPECT_FALSE(memory->HoldsLittle(kFirst));
  EXPECT_TRUE(memory->HoldsLittle(kSecond));

  const RequestMemory::Share one = memory->Admit(kSecond, 200);
  const RequestMemory::Share two = memory->Admit(kSecond, 200);
  EXPECT_THROW(memory->Admit(kSecond, 201), OverloadedError);
  flood.reset();
  EXPECT_NO_THROW(memory->Admit(kSecond, 800));
}

TEST(RequestMemory, WhatCouldNeverFitIsTheClientsMistake) {
  const auto memory = std::make_shared<RequestMemory>(1000, 1);
  EXPECT_NO_THROW(memory->Admit(kFirst, 1000));
  try {
    memory->Admit(kFirst, 1001);
    FAIL() << "it was admitted";
  } catch (const Error& error) {
    EXPECT_EQ(ToApiError(error).status, 400);
  }
}

TEST(RequestMemory, EvictsTheLargestRequestOfTheClientThatHoldsTheMost) {
  const auto memory = std::make_shared<RequestMemory>(1000, 2);
  std::string evicted;
  const auto admit = [&](ClientId client, char name, std::int64_t reply_bytes) {
    RequestMemory::Share share = memory->Admit(client, 0);
    share.OnEviction([&evicted, name] { evicted += name; });
    share.Grow(reply_bytes);
    return share;
  };
  const RequestMemory::Share a = admit(kFirst, 'a', 250);
  RequestMemory::Share b = admit(kFirst, 'b', 350);
  RequestMemory::Share c = admit(kSecond, 'c', 400);
  EXPECT_EQ(evicted, "");
  c.Grow(1);
  EXPECT_EQ(evicted, "b");
  b.Grow(5000);  // What is still on its way counts for nothing.
  EXPECT_EQ(evicted, "b");
  c.Grow(350);
  EXPECT_EQ(evicted, "bc");
}

TEST(TaskQueue, OneClientCannotOccupyEveryThread) {
  std::latch release(1);
  std::promise<void> ran;
  TaskQueue queue(3);
  for (int i = 0; i < 10; ++i) queue.Post([&] { release.wait(); }, kFirst);
  queue.Post([&] { ran.set_value(); }, kSecond);
  EXPECT_EQ(ran.get_future().wait_for(std::chrono::minutes(1)), std::future_status::ready);
  release.count_down();
}

TEST(TaskQueue, ClientsTakeTurns) {
  std::latch release(1);
  std::latch done(5);
  std::string order;
  TaskQueue queue(1);
  queue.Post([&] { release.wait(); });
  for (const char name : std::string("abcXY")) {
    queue.Post(
        [&, name] {
          order += name;
          done.count_down();
        },
        name >= 'a' ? kFirst : kSecond);
  }
  release.count_down();
  done.wait();
  EXPECT_EQ(order, "aXbYc");
}

TEST(ResponseStore, ASiblingSeesNothingAndTheFullerOneMakesRoom) {
  const std::string body(10'000, 'x');
  ResponseStore light(45'000);
  ResponseStore heavy = light.Sibling();
  light.Put({"oldest", {}, body});
  EXPECT_THROW(heavy.Get("oldest", "id"), NotFoundError);
  EXPECT_THROW(heavy.Erase("oldest", "id"), NotFoundError);
  for (int i = 0; i < 10; ++i) heavy.Put({std::to_string(i), {}, body});
  EXPECT_EQ(light.Get("oldest", "id")->body, body);
  EXPECT_EQ(heavy.BytesOf("6"), 0);
  EXPECT_GT(heavy.BytesOf("7"), body.size());
}

void WriteTable(int rows, int& cells, JsonWriter& json) {
  json.Key("rows").List(rows, [&cells](int row, JsonWriter& line) {
    line.List(row, [&cells](int column, JsonWriter& cell) {
      ++cells;
      cell.Int(column);
    });
  });
  json.Key("last").Bool(true);
}

TEST(ReplyText, IsTheSameInSlicesOfAnySize) {
  int cells = 0;
  const std::string table = R"({"rows":[[],[0],[0,1],[0,1,2]],"last":true})";
  EXPECT_EQ(WriteObject([&](JsonWriter& json) { WriteTable(4, cells, json); }), table);
  const std::string expected = table + R"( and {"inner":)" + table + "}";
  for (std::size_t size = 1; size <= expected.size(); ++size) {
    const auto make = [&] {
      return ReplyText::Object([&](JsonWriter& json) { WriteTable(4, cells, json); });
    };
    ReplyText text = make() + ReplyText(" and ") +
                     ReplyText::Object([&](JsonWriter& json) { json.Key("inner").Insert(make()); });
    std::string all;
    while (!text.empty()) {
      std::string slice;
      text.TakeInto(slice, size);
      ASSERT_TRUE(slice.size() == size || text.empty());
      all += slice;
    }
    EXPECT_EQ(all, expected);
  }
}

TEST(ReplyText, WritesNoMoreThanIsTaken) {
  int cells = 0;
  ReplyText text = ReplyText::Object([&](JsonWriter& json) { WriteTable(100'000, cells, json); });
  std::string slice;
  text.TakeInto(slice, 100);
  EXPECT_LT(cells, 50);
  EXPECT_LT(text.held_bytes(), 100);
}

}  // namespace
}  // namespace lockstep
