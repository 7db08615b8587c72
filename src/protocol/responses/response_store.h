#pragma once

#include <cstddef>
#include <functional>
#include <list>
#include <map>
#include <memory>
#include <mutex>
#include <string>
#include <string_view>
#include <vector>

#include "protocol/chat/message.h"

namespace lockstep {

class BackgroundResponse;

struct StoredResponse {
  std::string id;
  // The conversation that it answers, less `instructions`. These messages borrow nothing.
  std::vector<Message> messages;
  std::string body;  // As its client got it.
  // A JSON list of the conversation's items that changed its tools or its settings, or else empty.
  std::string configuration;
  bool background = false;
  std::string events;  // The stream of a background response, if it had one.
};

// Keeps one client's responses in memory. When the responses of all clients take more than the
// capacity, the client that has the most loses the one that it used longest ago. Any thread.
class ResponseStore {
 public:
  // With no capacity it keeps nothing, and its errors say how to change that.
  explicit ResponseStore(std::size_t capacity);

  // An empty store for another client, within the same capacity.
  ResponseStore Sibling() const { return ResponseStore(pool_); }

  bool enabled() const { return pool_->capacity > 0; }

  // The response's id must be new, or that of a running response, which this replaces.
  void Put(StoredResponse response);

  // Running responses take none of the capacity, and are never dropped. Running gives null for an
  // id that is not of one.
  void PutRunning(const std::string& id, std::shared_ptr<BackgroundResponse> response);
  std::shared_ptr<BackgroundResponse> Running(std::string_view id) const;
  std::vector<std::shared_ptr<BackgroundResponse>> AllRunning() const;

  // These throw a NotFoundError for `field`, or a RequestError if the response is running.
  std::shared_ptr<const StoredResponse> Get(std::string_view id, const char* field);
  void Erase(std::string_view id, const char* field);

  // The memory that a response takes, or zero if it is not stored.
  std::size_t BytesOf(std::string_view id) const;

 private:
  struct Entry {
    std::shared_ptr<const StoredResponse> response;
    std::size_t bytes = 0;
  };
  using Entries = std::list<Entry>;

  // The responses of one client.
  struct Partition {
    Entries entries;  // In the order of their last use.
    std::map<std::string_view, Entries::iterator> by_id;
    std::map<std::string, std::shared_ptr<BackgroundResponse>, std::less<>> running;
    std::size_t bytes = 0;
  };

  // The capacity that siblings share, and their responses.
  struct Pool {
    void Drop(Partition& partition, Entries::iterator entry);

    std::size_t capacity = 0;
    std::mutex mutex;
    std::list<Partition> partitions;
    std::size_t bytes = 0;
  };

  explicit ResponseStore(std::shared_ptr<Pool> pool);
  Entries::iterator Find(std::string_view id, const char* field) const;

  std::shared_ptr<Pool> pool_;
  Partition* partition_;
};

}  // namespace lockstep
