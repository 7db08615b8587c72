#include "server/whole_reply.h"

#include <memory>
#include <utility>

#include "server/reply_pump.h"

namespace lockstep {
namespace {

class WholeReply final : public ReplyPump<std::string> {
 public:
  WholeReply(Caller caller, RequestMemory::Share share, TaskQueue& writers)
      : ReplyPump(std::move(caller), /*streamed=*/false, std::move(share), writers) {}

  void Start(std::string json) {
    const auto bytes = std::ssize(json);
    share().Unreserve(bytes);  // The pump counts it from here on.
    Push(std::move(json), bytes);
    Begin();
  }

 private:
  ReplyText Spell(std::string json) override {
    End();
    return json;
  }
};

}  // namespace

void SendWholeReply(std::string json, const Caller& caller, RequestMemory& memory,
                    TaskQueue& writers) {
  if (json.size() <= kSliceBytes) return caller.Reply(std::move(json));
  RequestMemory::Share share = memory.Admit(caller.client, std::ssize(json));
  std::make_shared<WholeReply>(caller, std::move(share), writers)->Start(std::move(json));
}

}  // namespace lockstep
