#pragma once

#include <cstddef>
#include <list>
#include <map>
#include <memory>
#include <mutex>
#include <string>
#include <string_view>

namespace lockstep {

struct StoredResponse {
  std::string id;
  std::string messages;  // The conversation that it answers, less `instructions`, as JSON text.
  std::string body;      // As its client got it.
};

// Keeps responses in memory, and drops the one that was used longest ago when they take more than
// `capacity` bytes. Any thread.
class ResponseStore {
 public:
  // With no capacity it keeps nothing, and its errors say how to change that.
  explicit ResponseStore(std::size_t capacity) : capacity_(capacity) {}

  bool enabled() const { return capacity_ > 0; }

  // Its id must be new.
  void Put(StoredResponse response);

  // These throw a NotFoundError for `field`.
  std::shared_ptr<const StoredResponse> Get(std::string_view id, const char* field);
  void Erase(std::string_view id, const char* field);

 private:
  using Entries = std::list<std::shared_ptr<const StoredResponse>>;

  Entries::iterator Find(std::string_view id, const char* field);
  void Drop(Entries::iterator entry);

  const std::size_t capacity_;
  std::mutex mutex_;
  Entries entries_;  // In the order of their last use.
  std::map<std::string_view, Entries::iterator> by_id_;
  std::size_t bytes_ = 0;
};

}  // namespace lockstep
