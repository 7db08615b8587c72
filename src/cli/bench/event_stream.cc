#include "cli/bench/event_stream.h"

#include <utility>

#include "base/error.h"

namespace lockstep::bench {
namespace {

constexpr std::size_t kMaxEventBytes = 16 << 20;
constexpr std::string_view kByteOrderMark = "\xEF\xBB\xBF";

}  // namespace

void EventStream::Feed(std::string_view bytes, const Sink& sink) {
  for (const char byte : bytes) {
    if (std::exchange(after_carriage_return_, byte == '\r') && byte == '\n') continue;
    if (byte == '\r' || byte == '\n') {
      EndLine(sink);
    } else {
      line_ += byte;
    }
  }
  if (line_.size() + data_.size() > kMaxEventBytes) {
    throw Error("An event is longer than {} MiB.", kMaxEventBytes >> 20);
  }
}

void EventStream::EndLine(const Sink& sink) {
  std::string_view line = line_;
  if (line.starts_with(kByteOrderMark)) line.remove_prefix(kByteOrderMark.size());
  if (line.empty()) {
    if (data_.find_first_not_of(" \n") != std::string::npos) sink(data_);
    data_.clear();
  } else if (line.starts_with("data:")) {
    line.remove_prefix(line.starts_with("data: ") ? 6 : 5);
    if (!data_.empty()) data_ += '\n';
    data_ += line;
  }
  line_.clear();
}

}  // namespace lockstep::bench
