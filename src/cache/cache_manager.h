#pragma once

#include <list>
#include <memory>
#include <optional>
#include <span>
#include <string_view>
#include <utility>
#include <vector>

#include "base/ids.h"
#include "cache/block_ages.h"
#include "cache/cache_layout.h"
#include "cache/prefix_index.h"
#include "cache/slot_pool.h"
#include "cache/slots.h"
#include "cache/snapshot_policy.h"

namespace lockstep {

// What one running request holds of the caches. Only a CacheManager changes it.
class SequenceCache {
 public:
  bool is_open() const { return !tables_.empty(); }
  // How many tokens' keys, values and recurrent state it holds, between steps.
  int length() const { return length_; }
  const std::vector<BlockTable>& tables() const { return tables_; }
  std::optional<StateId> state() const { return state_; }

  // The entries of the tables that were set since the last call, in order. A table also shrinks.
  std::vector<BlockChange> TakeChanges() { return std::exchange(changes_, {}); }

 private:
  friend class CacheManager;

  struct PendingSnapshot {
    int position = 0;
    StateId slot{};
  };

  // Sets or appends an entry of a table, and records the change.
  void SetBlock(int group, int index, BlockId block);

  std::vector<BlockTable> tables_;  // One for each group, all of one length.
  std::vector<BlockChange> changes_;
  int length_ = 0;
  PrefixIndex::Node* prefix_ = nullptr;  // Pinned: its whole blocks. Null without prefix caching.

  std::optional<StateId> state_;
  std::optional<StateId> start_from_;  // A snapshot, held through the first step.
  int state_length_ = 0;
  SnapshotPolicy policy_;
  std::vector<PendingSnapshot> pending_;  // Being written in this step.
};

// A cached prefix. Valid until the cache changes.
struct PrefixHit {
  int length = 0;
  std::vector<PrefixIndex::Node*>
      path;  // It goes on past `length` where the tokens are known but some layer's data is gone.
};

// The bookkeeping of KV blocks and recurrent state, and their sharing between requests. Holds no
// tensors. Engine thread only.
//
// Between steps a sequence holds committed tokens and nothing else, and only those are shared. A
// step calls Grow and UseState before the model runs, and ReplayState and Trim after.
//
// A sequence that will go on later can be parked whole. It stands in nobody's way: when blocks or
// state run out, those parked for longest are closed, if that is enough.
class CacheManager {
 public:
  CacheManager(CacheLayout layout, bool prefix_caching);

  const CacheLayout& layout() const { return layout_; }
  int available_blocks() const { return blocks_.available(); }
  bool shares_prefixes() const { return prefix_caching_; }

  // Forgets all that is cached or parked. No sequence may be open.
  void Clear();

  // The longest prefix of `tokens` for which every layer has what it needs to go on. `root` names
  // the namespace in which to look.
  PrefixHit Lookup(std::string_view root, std::span<const TokenId> tokens,
                   std::span<const MediaItem> media);

  // Starts `sequence` from `hit`, if it can then grow to `length` and leave `spare_blocks`. If not,
  // it stays closed: a full cache is ordinary.
  [[nodiscard]] bool TryOpen(SequenceCache& sequence, std::string_view root, const PrefixHit& hit,
                             int prompt_length, int length, int spare_blocks);

  // How many more blocks `sequence` needs to reach `length`.
  int Shortfall(const SequenceCache& sequence, int length) const;

  // Makes room for as many as it can of the positions below `length`. Returns how many have room.
  int Grow(SequenceCache& sequence, int length);
  // Grows for drafts, which are not worth evicting another request's parked cache.
  int GrowWithoutEvicting(SequenceCache& sequence, int length);

  // Returns how a step that computes committed tokens up to `length` is to use recurrent state, or
  // nothing if the model has none.
  std::optional<StateUse> UseState(SequenceCache& sequence, int length);

  // Returns the replay that advances recurrent state through accepted drafts up to `length`, or
  // nothing if the state is there already.
  std::optional<StateReplay> ReplayState(SequenceCache& sequence, int length);

  // Ends a step: the sequence holds `committed` and nothing after. Shares what is new.
  void Trim(SequenceCache& sequence, std::span<const TokenId> committed,
            std::span<const MediaItem> media);

  // Lets no later request use anything that `sequence` has read or written.
  void Quarantine(const SequenceCache& sequence);

  // Releases all that `sequence` holds, at any point of a step. Shared prefixes stay cached.
  void Close(SequenceCache& sequence);

  // Takes over all that `sequence` holds, between steps. Nothing else is parked for `request`.
  void Park(RequestId request, SequenceCache& sequence);
  bool IsParked(RequestId request) const;

  // Opens `sequence` as TryOpen does, but from the cache that is parked for `request`. The prompt
  // must continue that cache.
  [[nodiscard]] bool TryResume(SequenceCache& sequence, RequestId request, int prompt_length,
                               int spare_blocks);

  // Closes what is parked for `request`, if anything is.
  void Unpark(RequestId request);

  // How many parked sequences were evicted since the last call.
  int TakeEvictions() { return std::exchange(evictions_, 0); }

  // Starts to time that share of the blocks. Until then TakeBlockTimes returns nothing.
  void MeasureAges(double share) { ages_ = std::make_unique<BlockAges>(layout_.blocks, share); }
  BlockTimes TakeBlockTimes() { return ages_ ? ages_->Take() : BlockTimes{}; }

  // The slots whose content has lost its meaning since the last call.
  std::vector<BlockTail> TakeStale() { return std::exchange(stale_, {}); }

  // Checks every invariant between steps, given all open sequences but the parked.
  void Audit(std::vector<const SequenceCache*> sequences) const;

 private:
  struct Parked {
    RequestId request{};
    SequenceCache cache;
  };

  // Evicts parked sequences until that many are available. If they cannot be, it evicts none and
  // returns false.
  bool MakeRoom(int blocks, int states = 0);
  std::optional<int> EvictionsNeeded(int blocks, int states) const;

  BlockId AcquireBlock();
  StateId AcquireState();
  void ReleaseBlock(BlockId block);
  void ReleaseBlocksFrom(SequenceCache& sequence, int first);
  template <typename Id>
  void Uncache(SlotPool<Id>& pool, Id slot);

  std::vector<StateSave> AdvanceState(SequenceCache& sequence, int length);
  void ShareBlocks(SequenceCache& sequence, int index);
  void ShareSnapshot(SequenceCache& sequence, const SequenceCache::PendingSnapshot& snapshot);

  CacheLayout layout_;
  bool prefix_caching_;
  SlotPool<BlockId> blocks_;
  SlotPool<StateId> states_;
  PrefixIndex index_;
  std::vector<BlockTail> stale_;
  std::list<Parked> parked_;  // The oldest first.
  int evictions_ = 0;
  std::unique_ptr<BlockAges> ages_;
};

}  // namespace lockstep
