#include "workers/wire.h"

#include <bit>
#include <utility>

#include "checkpoint/digest.h"

namespace lockstep::workers {
namespace {

static_assert(std::endian::native == std::endian::little, "numbers cross as they lie in memory");

// How a mask crosses: not at all, in full, or as the slot of the cache in which it already is.
enum MaskForm : std::uint64_t { kNoMask, kNewMask, kKnownMask };

}  // namespace

void WireWriter::List(std::string_view list) {
  Number(list.size());
  Raw(list.data(), list.size());
}

void WireWriter::Mask(const std::shared_ptr<const TokenMask>& mask) {
  if (!mask) return Number(kNoMask);
  const std::string_view bytes = BytesOf(*mask);
  const std::size_t slot = Digest().Add(bytes).value() % MaskCache::kSlots;
  const auto last = masks_ != nullptr ? std::exchange(masks_->slots.at(slot), mask) : nullptr;
  const bool known = last && (last == mask || *last == *mask);
  Number(known ? kKnownMask : kNewMask);
  Number(slot);
  if (!known) List(bytes);
}

void WireReader::ThrowCutShort() { throw MalformedMessage("A message is cut short."); }

std::uint64_t WireReader::LongNumber(std::uint64_t most) {
  std::uint64_t number = 0;
  for (int shift = 0; shift < 63; shift += 7) {
    const auto byte = static_cast<unsigned char>(Raw(1).front());
    number |= std::uint64_t{byte & 0x7FU} << shift;
    if (number > most) break;
    if (byte < 0x80) return number;
  }
  throw MalformedMessage("A number in a message is out of range.");
}

std::shared_ptr<const TokenMask> WireReader::Mask() {
  const std::uint64_t form = Number(kKnownMask);
  if (form == kNoMask) return nullptr;
  const std::size_t slot = Number(MaskCache::kSlots - 1);
  if (form == kKnownMask) {
    if (masks_ != nullptr && masks_->slots.at(slot)) return masks_->slots.at(slot);
    throw MalformedMessage("A message names a mask that was never sent.");
  }
  auto mask = std::make_shared<TokenMask>();
  AssignBytes(List(), *mask);
  if (masks_ != nullptr) masks_->slots.at(slot) = mask;
  return mask;
}

void WireReader::Finish() const {
  if (!rest_.empty()) throw MalformedMessage("A message has {} bytes too many.", rest_.size());
}

}  // namespace lockstep::workers
