#include "server/whole_reply.h"

#include <cstdint>
#include <memory>
#include <utility>

#include "server/reply_pump.h"

namespace lockstep {
namespace {

class WholeReply final : public ReplyPump<ReplyText> {
 public:
  WholeReply(Caller caller, RequestMemory::Share share, TaskQueue& writers)
      : ReplyPump(std::move(caller), /*streamed=*/false, std::move(share), writers) {}

  void Start(ReplyText json, std::int64_t bytes) {
    share().Unreserve(bytes);  // The pump counts it from here on.
    Push(std::move(json), bytes);
    Begin();
  }

 private:
  ReplyText Spell(ReplyText json) override {
    End();
    return json;
  }
};

}  // namespace

void SendWholeReply(ReplyText json, const Caller& caller, RequestMemory& memory,
                    TaskQueue& writers) {
  constexpr std::int64_t kUncountedBytes = 4 << 10;
  const auto bytes = static_cast<std::int64_t>(json.held_bytes());
  if (bytes <= kUncountedBytes) return caller.Reply(json.TakeAll());
  std::make_shared<WholeReply>(caller, memory.Admit(caller.client, bytes), writers)
      ->Start(std::move(json), bytes);
}

}  // namespace lockstep
