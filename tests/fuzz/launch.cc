// Targets for a launch line, and for the hosts that join.

#include <algorithm>
#include <cstddef>
#include <memory>
#include <optional>

#include "base/check.h"
#include "base/lines.h"
#include "cli/serve_flags.h"
#include "executor/step.h"
#include "fuzz/targets.h"
#include "support/environment.h"
#include "workers/channel.h"
#include "workers/join.h"
#include "workers/wire.h"

namespace lockstep::fuzz {
namespace {

using workers::Decode;
using workers::Encode;

constexpr std::string_view kNonce = "nonce";
constexpr std::string_view kSecret = "secret";

workers::Terms SampleTerms() {
  return {.launch = {{"model"}, workers::ModelName{"drafter"}, {{"--dtype", "float16"}}},
          .ranks = 4,
          .nodes = 2};
}

// What is decoded must encode to something that means the same.
template <typename Message>
std::optional<Message> TryDecode(std::string_view bytes) {
  std::optional<Message> message;
  try {
    message = Decode<Message>(bytes);
  } catch (const workers::MalformedMessage&) {
    return std::nullopt;
  }
  const std::string encoded = Encode(*message);
  CHECK(Encode(Decode<Message>(encoded)) == encoded, "a message changes as it crosses");
  return message;
}

// As the port does. A caller without the secret gets no further than the first step.
bool HearJoin(std::string_view sealed) try {
  const workers::JoinRequest request = workers::ParseJoinRequest(sealed, kNonce, kSecret);
  const auto credentials = TryDecode<workers::Credentials>(request.credentials);
  return credentials && !workers::FindMismatch(*credentials, SampleTerms(), {1, 2});
} catch (const workers::WrongSecret&) {
  return false;
} catch (const workers::MalformedMessage&) {
  return false;
}

bool HearFrames(std::string bytes) try {
  bool admitted = false;
  while (const auto frame = workers::TakeFrame(bytes, workers::kMaxJoinBytes)) {
    admitted = HearJoin(frame->body);
  }
  return admitted;
} catch (const workers::MalformedMessage&) {
  return false;
}

std::string SealedFrame(std::string_view message) {
  constexpr workers::Kind kJoin = workers::Kind::kJoin;
  return MakeFrame(kJoin, Seal(kJoin, message, kNonce, kSecret));
}

}  // namespace

bool Flags(std::string_view input) {
  // Some flags name a file to read. None may be outside the working folder.
  std::string text(input);
  std::ranges::replace(text, '/', '|');

  std::vector<std::string> arguments;
  for (std::string_view rest = text; !rest.empty();) {
    const std::string_view line = TakeLine(rest);
    if (line == "-h" || line.starts_with("--help")) return false;  // It would print.
    if (line == "---") {
      static const test::TempDir folder;
      arguments.push_back("--config=" + folder.Write("serve.yaml", rest).string());
      break;
    }
    arguments.emplace_back(line.substr(0, line.find('\0')));
  }
  try {
    FlagSet flags("lockstep serve", "");
    return ParseServeFlags(flags, arguments).has_value();
  } catch (const ConfigError&) {
    return false;
  }
}

Seeds FlagSeeds() { return ListedSeeds("flags"); }

bool Join(std::string_view input) {
  // No mutation would get past a checksum or a seal, so the input is also given those.
  const std::array accepted{
      HearFrames(std::string(input)),
      HearFrames(SealedFrame(input)),
      HearFrames(SealedFrame(Encode(workers::JoinRequest{.credentials = std::string(input)}))),
      TryDecode<workers::Verdict>(input).has_value(),
      TryDecode<workers::Terms>(input).has_value(),
      TryDecode<workers::Assignment>(input).has_value(),
      TryDecode<workers::Ending>(input).has_value(),
      TryDecode<Step>(input).has_value(),
      TryDecode<LateMasks>(input).has_value(),
      TryDecode<workers::Failure>(input).has_value(),
      TryDecode<StepResult>(input).has_value()};
  return std::ranges::count(accepted, true) > 0;
}

Seeds JoinSeeds() {
  const std::string credentials = Encode(workers::Credentials{
      {1, 2}, {{"--dtype", "float16"}}, {"folder", "drafter", 2}, /*node=*/1, /*local_rank=*/1});
  const std::string request = Encode(workers::JoinRequest{"nonce", 7, credentials});
  const RowMasks masks{std::make_shared<const TokenMask>(2, 5)};
  return {SealedFrame(request),
          request,
          credentials,
          Encode(workers::Verdict{.text = "no"}),
          Encode(SampleTerms()),
          Encode(workers::Assignment{.address = "host", .folder = "folder"}),
          Encode(workers::Ending{.text = "ended"}),
          Encode(Step{.admitted = {{.tokens = {TokenId{1}}}}, .spans = {{.masks = masks}}}),
          Encode(LateMasks{{masks}}),
          Encode(StepResult{.samples = {{Sample{.scores = TokenScores{.top = {{}}}}}}})};
}

}  // namespace lockstep::fuzz
