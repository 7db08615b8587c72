#pragma once

#include <cstdint>
#include <filesystem>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/clock.h"
#include "base/log.h"
#include "executor/executor.h"
#include "executor/executor_options.h"

// What the server and its ranks say to each other. Both are the same build.
namespace lockstep::workers {

struct MaskCache;

// The kinds of message, each with the type of its body.
enum class Kind : std::uint32_t {
  // From one host to another, before there is a rank. See join.h.
  kChallenge,  // The bytes of a nonce.
  kJoin,       // A proof, and JoinRequest.
  kVerdict,    // A proof, and Verdict.

  // To a rank.
  kAssignment,  // Assignment; answered with ExecutorInfo.
  kGathered,    // Every rank's value from kExchange, as std::vector<std::string>.
  kStep,        // Step; answered with the time spent drafting, and then a StepResult without it.
  kMasks,       // LateMasks.

  // From a rank.
  kAnswer,
  kThrew,     // Failure, in place of an answer. The rank can go on.
  kStage,     // The StepStage that it begins. Until a step's first such message, that is kRun.
  kExchange,  // The bytes of a value for all ranks, while they start.
  kHeartbeat,
  kLog,  // LogLine.
  kEnd,  // Ending.
};

// Why a rank ended. Of a group's several endings, the one that is last here explains the others.
enum class Cause : std::int32_t {
  kRankFault,  // Its device failed, or it lost a peer.
  kOutside,    // It was killed, frozen or cut off.
  kCrash,      // Its own work ended it.
  kRefusal,    // It cannot load the model, and says why.
};

struct Ending {
  Cause cause = Cause::kOutside;
  std::string text;  // What follows "Rank 3 ", or for a refusal whole sentences.
};

struct Failure {
  StepStage stage = StepStage::kRun;
  std::string text;
};

struct LogLine {
  LogLevel level = LogLevel::kInfo;
  std::string text;
};

// What differs from one host to the next.
struct HostSettings {
  std::filesystem::path folder;
  std::optional<std::filesystem::path> drafter_folder;
  std::optional<int> threads;  // For each rank.
};

// All that a rank needs to load its share. See RankGroup.
struct Assignment {
  int rank = 0;
  int size = 1;
  int local_size = 1;
  std::string address;
  Seconds timeout{};  // As in WorkerOptions.
  std::filesystem::path folder;
  ExecutorOptions options;
};

// How long either side spins for the other's next message before it sleeps. Beyond that, the time
// to wake up no longer matters.
inline Seconds SpinTime(const ExecutorInfo& info) {
  return Seconds(info.on_accelerator ? 0.01 : 0);
}

// These exist for the types named above. All messages that use one cache
// must be decoded in order, with another. Decode throws MalformedMessage.
template <typename Value>
std::string Encode(const Value& value, MaskCache* masks = nullptr);
template <typename Value>
Value Decode(std::string_view bytes, MaskCache* masks = nullptr);

}  // namespace lockstep::workers
