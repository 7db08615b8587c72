#pragma once

#include <cstddef>
#include <memory>
#include <string>
#include <utility>
#include <vector>

#include "protocol/replies/json_writer.h"

namespace lockstep {

// Text for a client, whose long lists are written only as it is taken. As text, log-probabilities
// are ten times the size of their records, so a large reply must never exist all at once.
//
// It borrows whatever the writers of its lists refer to.
class ReplyText {
 public:
  ReplyText() = default;
  ReplyText(std::string text) : text_(std::move(text)) {}  // NOLINT(google-explicit-constructor)

  // The object whose members `contents(writer)` writes.
  template <typename Contents>
  static ReplyText Object(const Contents& contents) {
    ReplyText object;
    JsonWriter json(object.text_, &object);
    json.Object([&] { contents(json); });
    return object;
  }

  // `other` must be whole, and must not have been given data to Keep.
  ReplyText& operator+=(ReplyText other);
  friend ReplyText operator+(ReplyText first, ReplyText second) {
    first += std::move(second);
    return first;
  }

  // Appends `count` items with commas between them.
  void AppendItems(int count, JsonWriter::ItemWriter write);

  // Takes ownership of the `data` that the lists borrow, which occupies `bytes` of memory.
  void Keep(std::shared_ptr<const void> data, std::size_t bytes) {
    kept_ = std::move(data);
    kept_bytes_ = bytes;
  }

  bool empty() const { return taken_ == text_.size() && next_list_ == lists_.size(); }
  std::size_t held_bytes() const {
    return kept_bytes_ + text_.size() + (item_ ? item_->held_bytes() : 0);
  }

  // Moves text from the front to the end of `out`, until this is empty or `out` has `size` bytes.
  void TakeInto(std::string& out, std::size_t size);
  std::string TakeAll();

 private:
  struct List {
    std::size_t offset = 0;  // Where in `text_` the items go.
    int count = 0;
    JsonWriter::ItemWriter write;
  };

  void WriteNextItem();

  std::string text_;
  std::vector<List> lists_;
  std::shared_ptr<const void> kept_;
  std::size_t kept_bytes_ = 0;

  std::size_t taken_ = 0;  // Bytes of `text_`.
  std::size_t next_list_ = 0;
  int next_item_ = 0;
  std::unique_ptr<ReplyText> item_;  // What is left to take of the item before `next_item_`.
};

}  // namespace lockstep
