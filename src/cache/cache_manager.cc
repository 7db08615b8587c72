#include "cache/cache_manager.h"

#include <algorithm>
#include <ranges>

#include "base/check.h"

namespace lockstep {

using Node = PrefixIndex::Node;

void SequenceCache::SetBlock(int group, int index, BlockId block) {
  BlockTable& table = tables_[group];
  if (index == Count(table)) table.emplace_back();
  table[index] = block;
  changes_.push_back({group, index, block});
}

CacheManager::CacheManager(CacheLayout layout, bool prefix_caching)
    : layout_(std::move(layout)),
      prefix_caching_(prefix_caching),
      blocks_(layout_.blocks),
      states_(layout_.state_slots),
      index_(layout_) {
  CHECK(layout_.groups() > 0, "a model without attention");
  CHECK(layout_.state_slots == 0 || layout_.state_slots >= CacheLayout::kMinStateSlots,
        "{} state slots", layout_.state_slots);
}

void CacheManager::Clear() {
  CacheManager empty(layout_, prefix_caching_);
  empty.ages_ = std::move(ages_);
  *this = std::move(empty);
}

PrefixHit CacheManager::Lookup(std::string_view root, std::span<const TokenId> tokens,
                               std::span<const MediaItem> media) {
  PrefixHit hit{.path = index_.Path(root, tokens, media)};
  std::vector<int> unbroken_from(layout_.groups());
  for (int index = 0; index < Count(hit.path); ++index) {
    const Node& node = *hit.path[index];
    const int end = (index + 1) * layout_.block_size;
    bool complete = layout_.state_slots == 0 || node.snapshot().has_value();
    for (int group = 0; group < layout_.groups(); ++group) {
      if (node.block(group) == kNoBlock) unbroken_from[group] = index + 1;
      complete &= unbroken_from[group] <= layout_.FirstVisibleBlock(group, end);
    }
    if (complete) hit.length = end;
  }
  return hit;
}

bool CacheManager::TryOpen(SequenceCache& sequence, std::string_view root, const PrefixHit& hit,
                           int prompt_length, int length, int spare_blocks) {
  CHECK(!sequence.is_open(), "a sequence was opened twice");
  const int shared = hit.length / layout_.block_size;
  sequence.length_ = hit.length;
  sequence.tables_.assign(layout_.groups(), BlockTable(shared, kNoBlock));
  for (int group = 0; group < layout_.groups(); ++group) {
    for (int index = layout_.FirstVisibleBlock(group, hit.length); index < shared; ++index) {
      sequence.tables_[group][index] = hit.path[index]->block(group);
      blocks_.Retain(sequence.tables_[group][index]);
    }
  }
  if (shared > 0) {
    sequence.prefix_ = hit.path[shared - 1];
    PrefixIndex::Pin(sequence.prefix_);
    sequence.start_from_ = sequence.prefix_->snapshot();
    if (sequence.start_from_) states_.Retain(*sequence.start_from_);
  } else if (prefix_caching_) {
    sequence.prefix_ = index_.PinRoot(root);
  }

  const bool recurrent = layout_.state_slots > 0;
  if (!MakeRoom(Shortfall(sequence, length) + spare_blocks, recurrent ? 1 : 0)) {
    Close(sequence);
    return false;
  }
  if (recurrent) {
    if (shared > 0) sequence.prefix_->provisional = false;
    sequence.state_ = AcquireState();
    sequence.state_length_ = hit.length;
    sequence.policy_ = {layout_.block_size, prompt_length, Count(hit.path) * layout_.block_size};
  }
  if (ages_) {
    for (const BlockId block : sequence.tables_ | std::views::join) {
      if (block != kNoBlock) ages_->Reuse(block);
    }
  }
  return true;
}

int CacheManager::Shortfall(const SequenceCache& sequence, int length) const {
  int held = 0;
  for (int group = 0; group < layout_.groups(); ++group) {
    held += Count(sequence.tables_[group]) - layout_.FirstVisibleBlock(group, sequence.length_);
  }
  return std::max(0, layout_.BlocksFor(length) - held);
}

int CacheManager::Grow(SequenceCache& sequence, int length) {
  int room = GrowWithoutEvicting(sequence, length);
  while (room < length && MakeRoom(layout_.groups())) room = GrowWithoutEvicting(sequence, length);
  return room;
}

int CacheManager::GrowWithoutEvicting(SequenceCache& sequence, int length) {
  const auto room = [&] { return Count(sequence.tables_.front()) * layout_.block_size; };
  while (room() < length && blocks_.available() >= layout_.groups()) {
    const int index = Count(sequence.tables_.front());
    for (int group = 0; group < layout_.groups(); ++group) {
      sequence.SetBlock(group, index, AcquireBlock());
    }
  }
  return std::min(room(), length);
}

std::optional<StateUse> CacheManager::UseState(SequenceCache& sequence, int length) {
  if (!sequence.state_) return std::nullopt;
  return StateUse{*sequence.state_, sequence.start_from_, AdvanceState(sequence, length)};
}

std::optional<StateReplay> CacheManager::ReplayState(SequenceCache& sequence, int length) {
  const int rows = length - sequence.state_length_;
  if (!sequence.state_ || rows == 0) return std::nullopt;
  return StateReplay{*sequence.state_, rows, AdvanceState(sequence, length)};
}

std::vector<StateSave> CacheManager::AdvanceState(SequenceCache& sequence, int length) {
  const int from = std::exchange(sequence.state_length_, length);
  const int step = layout_.block_size;
  std::vector<StateSave> saves;
  for (int position = RoundUp(from + 1, step); prefix_caching_ && position <= length;
       position += step) {
    const bool wanted = sequence.policy_.Keeps(position) ||
                        (position + step > length && sequence.policy_.KeepsIfLast(position));
    if (!wanted || states_.available() == 0) continue;
    saves.push_back({.rows = position - from, .to = AcquireState()});
    sequence.pending_.push_back({position, saves.back().to});
  }
  return saves;
}

void CacheManager::Trim(SequenceCache& sequence, std::span<const TokenId> committed,
                        std::span<const MediaItem> media) {
  const int size = layout_.block_size;
  const int length = Count(committed);
  const int before = std::exchange(sequence.length_, length);
  CHECK(!sequence.state_ || sequence.state_length_ == length,
        "the recurrent state is at {} of {} tokens", sequence.state_length_, length);

  // Rejected drafts go.
  ReleaseBlocksFrom(sequence, CeilDiv(length, size));
  if (length % size != 0) {
    for (int group = 0; group < layout_.groups(); ++group) {
      stale_.push_back({sequence.tables_[group].back(), length % size, group});
    }
  }

  if (sequence.start_from_) states_.Release(*std::exchange(sequence.start_from_, std::nullopt));
  for (int index = before / size; prefix_caching_ && index < length / size; ++index) {
    sequence.prefix_ = index_.Advance(sequence.prefix_, index, committed, media);
    ShareBlocks(sequence, index);
    for (const auto& snapshot : sequence.pending_) {
      if (snapshot.position == (index + 1) * size) ShareSnapshot(sequence, snapshot);
    }
  }
  for (const auto& snapshot : std::exchange(sequence.pending_, {})) states_.Release(snapshot.slot);

  // So do blocks that have left a window.
  for (int group = 0; group < layout_.groups(); ++group) {
    const int first = layout_.FirstVisibleBlock(group, length);
    for (int index = layout_.FirstVisibleBlock(group, before); index < first; ++index) {
      ReleaseBlock(sequence.tables_[group][index]);
      sequence.SetBlock(group, index, kNoBlock);
    }
  }
}

void CacheManager::ShareBlocks(SequenceCache& sequence, int index) {
  for (int group = 0; group < layout_.groups(); ++group) {
    const BlockId own = sequence.tables_[group][index];
    const BlockId known = sequence.prefix_->block(group);
    if (known == kNoBlock) {
      index_.Insert(sequence.prefix_, group, own);
      blocks_.SetCached(own, true);
    } else {
      // The same tokens give the same bits, so one copy serves both.
      blocks_.Retain(known);
      ReleaseBlock(own);
      sequence.SetBlock(group, index, known);
    }
  }
}

void CacheManager::ShareSnapshot(SequenceCache& sequence,
                                 const SequenceCache::PendingSnapshot& snapshot) {
  Node* node = sequence.prefix_;
  const bool provisional = !sequence.policy_.Keeps(snapshot.position);
  if (node->snapshot()) {
    node->provisional &= provisional;
  } else {
    index_.Insert(node, snapshot.slot);
    states_.SetCached(snapshot.slot, true);
    node->provisional = provisional;
  }

  // The reply has outgrown its last snapshot.
  int position = snapshot.position - layout_.block_size;
  for (node = node->parent(); sequence.policy_.KeepsIfLast(position); node = node->parent()) {
    if (node->snapshot()) {
      if (node->provisional) Uncache(states_, *node->snapshot());
      break;
    }
    position -= layout_.block_size;
  }
}

void CacheManager::Quarantine(const SequenceCache& sequence) {
  for (Node* node = sequence.prefix_; node != nullptr; node = node->parent()) {
    if (node->snapshot()) Uncache(states_, *node->snapshot());
    for (int group = 0; group < layout_.groups(); ++group) {
      const BlockId block = node->block(group);
      if (block == kNoBlock) continue;
      Uncache(blocks_, block);
      if (blocks_.IsFree(block)) stale_.push_back({block});
    }
  }
}

void CacheManager::Close(SequenceCache& sequence) {
  if (!sequence.is_open()) return;
  ReleaseBlocksFrom(sequence, 0);
  if (sequence.state_) states_.Release(*sequence.state_);
  if (sequence.start_from_) states_.Release(*sequence.start_from_);
  for (const auto& snapshot : sequence.pending_) states_.Release(snapshot.slot);
  index_.Unpin(sequence.prefix_);
  sequence = {};
}

void CacheManager::Park(RequestId request, SequenceCache& sequence) {
  parked_.push_back({request, std::exchange(sequence, {})});
}

bool CacheManager::IsParked(RequestId request) const {
  return std::ranges::find(parked_, request, &Parked::request) != parked_.end();
}

bool CacheManager::TryResume(SequenceCache& sequence, RequestId request, int prompt_length,
                             int spare_blocks) {
  const auto found = std::ranges::find(parked_, request, &Parked::request);
  CHECK(found != parked_.end() && !sequence.is_open(), "request {} cannot resume",
        ToIndex(request));
  sequence = std::move(found->cache);
  parked_.erase(found);
  if (!MakeRoom(Shortfall(sequence, prompt_length) + spare_blocks)) {
    Park(request, sequence);
    return false;
  }
  sequence.policy_ = {layout_.block_size, prompt_length, /*branch=*/0};
  return true;
}

void CacheManager::Unpark(RequestId request) {
  const auto found = std::ranges::find(parked_, request, &Parked::request);
  if (found == parked_.end()) return;
  Close(found->cache);
  parked_.erase(found);
}

bool CacheManager::MakeRoom(int blocks, int states) {
  const std::optional<int> needed = EvictionsNeeded(blocks, states);
  if (!needed) return false;
  for (int i = 0; i < *needed; ++i) Unpark(parked_.front().request);
  evictions_ += *needed;
  return true;
}

// How many of the oldest must go, if any number will do. A block comes free with its last holder.
std::optional<int> CacheManager::EvictionsNeeded(int blocks, int states) const {
  blocks -= blocks_.available();
  states -= states_.available();
  std::vector<int> released;  // By block.
  int count = 0;
  for (auto parked = parked_.begin(); blocks > 0 || states > 0; ++parked, ++count) {
    if (parked == parked_.end()) return std::nullopt;
    released.resize(layout_.blocks);
    for (const BlockTable& table : parked->cache.tables_) {
      for (const BlockId block : table) {
        if (block != kNoBlock && ++released[ToIndex(block)] == blocks_.holders(block)) --blocks;
      }
    }
    if (parked->cache.state_) --states;
  }
  return count;
}

BlockId CacheManager::AcquireBlock() {
  const BlockId block = blocks_.Acquire();
  if (blocks_.IsCached(block)) {
    Uncache(blocks_, block);
    stale_.push_back({block});
    if (ages_) ages_->Evict(block);
  }
  if (ages_) ages_->Allocate(block);
  return block;
}

StateId CacheManager::AcquireState() {
  const StateId state = states_.Acquire();
  if (states_.IsCached(state)) Uncache(states_, state);
  return state;
}

void CacheManager::ReleaseBlock(BlockId block) {
  blocks_.Release(block);
  if (blocks_.IsFree(block)) stale_.push_back({block});
}

// The last block first, so that a prefix is evicted from its end.
void CacheManager::ReleaseBlocksFrom(SequenceCache& sequence, int first) {
  while (Count(sequence.tables_.front()) > first) {
    for (BlockTable& table : sequence.tables_) {
      if (table.back() != kNoBlock) ReleaseBlock(table.back());
      table.pop_back();
    }
  }
}

template <typename Id>
void CacheManager::Uncache(SlotPool<Id>& pool, Id slot) {
  index_.Erase(slot);
  pool.SetCached(slot, false);
}

void CacheManager::Audit(std::vector<const SequenceCache*> sequences) const {
  for (const Parked& parked : parked_) sequences.push_back(&parked.cache);
  std::vector<BlockId> blocks;
  std::vector<StateId> states;
  std::vector<const Node*> pins;
  for (const SequenceCache* sequence : sequences) {
    CHECK(sequence->pending_.empty() && !sequence->start_from_, "a step was left unfinished");
    pins.push_back(sequence->prefix_);
    if (sequence->state_) states.push_back(*sequence->state_);
    for (int group = 0; group < layout_.groups(); ++group) {
      const BlockTable& table = sequence->tables_[group];
      CHECK(Count(table) == CeilDiv(sequence->length_, layout_.block_size),
            "{} blocks hold {} tokens", table.size(), sequence->length_);
      for (int index = 0; index < Count(table); ++index) {
        const bool visible = index >= layout_.FirstVisibleBlock(group, sequence->length_);
        CHECK(visible == (table[index] != kNoBlock), "block {} is held against its window", index);
        if (visible) blocks.push_back(table[index]);
      }
      CHECK(sequence->length_ % layout_.block_size == 0 || table.back() == kNoBlock ||
                !blocks_.IsCached(table.back()),
            "a block that is still being written is shared");
    }
  }
  blocks_.Audit(blocks);
  states_.Audit(states);
  index_.Audit(pins);
  for (int i = 0; i < layout_.blocks; ++i) {
    CHECK(blocks_.IsCached(BlockId{i}) == index_.Contains(BlockId{i}), "block {} is half cached",
          i);
  }
  for (int i = 0; i < layout_.state_slots; ++i) {
    CHECK(states_.IsCached(StateId{i}) == index_.Contains(StateId{i}), "state {} is half cached",
          i);
  }
}

}  // namespace lockstep
