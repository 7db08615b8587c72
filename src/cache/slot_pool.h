#pragma once

#include <list>
#include <span>
#include <vector>

#include "base/check.h"
#include "base/ids.h"

namespace lockstep {

// Decides which KV blocks, or which state slots, are in use. Holds no tensors. Engine thread only.
//
// A slot without holders is free, unless it is cached: then it keeps its content until the free
// ones run out. The slot freed last is used first, so that little memory is ever touched.
template <typename Id>
class SlotPool {
 public:
  explicit SlotPool(int capacity) : slots_(capacity) {
    for (int i = capacity - 1; i >= 0; --i) free_.push_back(Id{i});
  }

  int capacity() const { return Count(slots_); }
  int available() const { return Count(free_) + Count(idle_); }
  int holders(Id id) const { return slots_[ToIndex(id)].holders; }
  bool IsCached(Id id) const { return slots_[ToIndex(id)].cached; }
  bool IsFree(Id id) const { return !IsCached(id) && holders(id) == 0; }

  // A slot with one holder; one must be available. If it is still cached, it was idle for longest,
  // and the caller must remove it from the cache.
  Id Acquire() {
    CHECK(available() > 0, "all {} slots are held", capacity());
    const Id id = free_.empty() ? idle_.front() : free_.back();
    if (free_.empty()) {
      idle_.pop_front();
    } else {
      free_.pop_back();
    }
    slots_[ToIndex(id)].holders = 1;
    return id;
  }

  // Adds a holder to a slot that is not free.
  void Retain(Id id) {
    CHECK(!IsFree(id), "slot {} was shared while free", ToIndex(id));
    Slot& slot = slots_[ToIndex(id)];
    if (slot.holders++ == 0) idle_.erase(slot.idle_entry);
  }

  void Release(Id id) {
    Slot& slot = slots_[ToIndex(id)];
    // A second release would let two requests write to the same memory.
    CHECK(slot.holders > 0, "slot {} was released without a holder", ToIndex(id));
    if (--slot.holders > 0) return;
    if (slot.cached) {
      slot.idle_entry = idle_.insert(idle_.end(), id);
    } else {
      free_.push_back(id);
    }
  }

  // The slot must not be free.
  void SetCached(Id id, bool cached) {
    Retain(id);
    slots_[ToIndex(id)].cached = cached;
    Release(id);
  }

  // Checks the pool against `held`, which lists each slot once for each of its holders.
  void Audit(std::span<const Id> held) const {
    std::vector<int> found(slots_.size());
    std::vector<int> listed(slots_.size());
    for (const Id id : held) ++found[ToIndex(id)];
    for (const Id id : free_) listed[ToIndex(id)] += IsCached(id) ? 2 : 1;
    for (const Id id : idle_) listed[ToIndex(id)] += IsCached(id) ? 1 : 2;
    for (int i = 0; i < capacity(); ++i) {
      CHECK(slots_[i].holders == found[i], "slot {} counts {} holders but has {}", i,
            slots_[i].holders, found[i]);
      CHECK(listed[i] == (found[i] == 0 ? 1 : 0), "slot {} is on the wrong lists", i);
    }
  }

 private:
  struct Slot {
    int holders = 0;
    bool cached = false;
    typename std::list<Id>::iterator idle_entry;
  };

  std::vector<Slot> slots_;
  std::vector<Id> free_;
  std::list<Id> idle_;  // Cached and without holders, the oldest first.
};

}  // namespace lockstep
