#include "server/reply_outlet.h"

namespace lockstep {

void ReplyOutlet::Open(HttpHeaders headers) {
  if (std::exchange(opened_, true)) return;
  HttpResponse head{.headers = std::move(headers)};
  if (streamed_) {
    head.content_type = "text/event-stream; charset=utf-8";
    head.headers.emplace_back("cache-control", "no-cache");
  }
  caller_.Open(std::move(head));
}

void ReplyOutlet::Write(std::string slice, std::function<void()> written) {
  Open();
  caller_.responder->Write(std::move(slice), std::move(written));
}

void ReplyOutlet::WriteLast(std::string slice, std::function<void()> written) {
  if (!opened_ && !streamed_) return caller_.Reply(std::move(slice));
  Write(std::move(slice), std::move(written));
  caller_.responder->Close();
}

}  // namespace lockstep
