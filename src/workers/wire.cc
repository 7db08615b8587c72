#include "workers/wire.h"

#include <algorithm>
#include <bit>
#include <limits>
#include <utility>

#include "checkpoint/digest.h"

namespace lockstep::workers {
namespace {

static_assert(std::endian::native == std::endian::little, "numbers cross as they lie in memory");

// A shorter list is cheaper to send than to look up.
constexpr std::size_t kRememberedBytes = 64;

// How a mask crosses: not at all, in full, or as the slot of the history in which it already is.
enum MaskForm : std::uint64_t { kNoMask, kNewMask, kKnownMask };

// How many bytes are alike, given a test of `count` more after those known to be.
template <typename Alike>
std::size_t CommonLength(std::size_t most, const Alike& alike) {
  std::size_t length = 0;
  for (const std::size_t count : {4096, 64, 1}) {
    while (length + count <= most && alike(length, count)) length += count;
  }
  return length;
}

}  // namespace

void WireWriter::Raw(const void* data, std::size_t size) {
  bytes_.append(std::string_view(static_cast<const char*>(data), size));
}

void WireWriter::Number(std::uint64_t number) {
  for (; number >= 0x80; number >>= 7) bytes_ += static_cast<char>(number | 0x80);
  bytes_ += static_cast<char>(number);
}

// Tokens and blocks are appended, and a sorted list gains an entry: all but the middle stays.
void WireWriter::List(std::string_view list, std::uint64_t place) {
  Number(list.size());
  if (history_ == nullptr || list.size() < kRememberedBytes) return Raw(list.data(), list.size());

  std::string& kept = history_->Recall(place);
  const std::string_view last = kept;
  const std::size_t shorter = std::min(last.size(), list.size());
  const std::size_t head = CommonLength(shorter, [&](std::size_t known, std::size_t count) {
    return last.substr(known, count) == list.substr(known, count);
  });
  const std::size_t tail = CommonLength(shorter - head, [&](std::size_t known, std::size_t count) {
    return last.substr(last.size() - known - count, count) ==
           list.substr(list.size() - known - count, count);
  });
  const std::string_view middle = list.substr(head, list.size() - head - tail);
  Number(head);
  Number(tail);
  Raw(middle.data(), middle.size());
  kept.replace(head, kept.size() - head - tail, middle);
}

// A grammar returns to the same few masks, such as that for the inside of a string.
void WireWriter::Mask(const std::shared_ptr<const TokenMask>& mask) {
  if (!mask) return Number(kNoMask);
  const std::string_view bytes = BytesOf(*mask);
  const std::size_t slot = Digest().Add(bytes).value() % ListHistory::kMaskSlots;
  const auto last = history_ != nullptr ? std::exchange(history_->mask(slot), mask) : nullptr;
  const bool known = last && *last == *mask;
  Number(known ? kKnownMask : kNewMask);
  Number(slot);
  if (known) return;
  Number(bytes.size());
  Raw(bytes.data(), bytes.size());
}

std::string WireWriter::Finish() && {
  if (history_ != nullptr) history_->EndMessage();
  return std::move(bytes_);
}

std::string_view WireReader::Raw(std::size_t size) {
  if (size > rest_.size()) throw MalformedMessage("A message is cut short.");
  const std::string_view bytes = rest_.substr(0, size);
  rest_.remove_prefix(size);
  return bytes;
}

std::uint64_t WireReader::Number(std::uint64_t most) {
  std::uint64_t number = 0;
  for (int shift = 0; shift < 63; shift += 7) {
    const auto byte = static_cast<unsigned char>(Raw(1).front());
    number |= std::uint64_t{byte & 0x7FU} << shift;
    if (number > most) break;
    if (byte < 0x80) return number;
  }
  throw MalformedMessage("A number in a message is out of range.");
}

std::string_view WireReader::List(std::uint64_t place) {
  const std::size_t size = Number(std::numeric_limits<std::size_t>::max());
  if (history_ == nullptr || size < kRememberedBytes) return Raw(size);

  std::string& kept = history_->Recall(place);
  const std::size_t shorter = std::min(kept.size(), size);
  const std::size_t head = Number(shorter);
  const std::size_t tail = Number(shorter - head);
  return kept.replace(head, kept.size() - head - tail, Raw(size - head - tail));
}

std::shared_ptr<const TokenMask> WireReader::Mask() {
  const std::uint64_t form = Number(kKnownMask);
  if (form == kNoMask) return nullptr;
  const std::size_t slot = Number(ListHistory::kMaskSlots - 1);
  if (form == kKnownMask) {
    if (history_ != nullptr && history_->mask(slot)) return history_->mask(slot);
    throw MalformedMessage("A message names a mask that was never sent.");
  }
  auto mask = std::make_shared<TokenMask>();
  AssignBytes(Raw(Length()), *mask);
  if (history_ != nullptr) history_->mask(slot) = mask;
  return mask;
}

void WireReader::Finish() {
  if (!rest_.empty()) throw MalformedMessage("A message has {} bytes too many.", rest_.size());
  if (history_ != nullptr) history_->EndMessage();
}

}  // namespace lockstep::workers
