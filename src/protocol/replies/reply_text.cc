#include "protocol/replies/reply_text.h"

#include <algorithm>
#include <limits>

namespace lockstep {

ReplyText& ReplyText::operator+=(ReplyText other) {
  for (List& list : other.lists_) {
    list.offset += text_.size();
    lists_.push_back(std::move(list));
  }
  text_ = text_.empty() ? std::move(other.text_) : std::move(text_) + other.text_;
  return *this;
}

void ReplyText::AppendItems(int count, JsonWriter::ItemWriter write) {
  if (count > 0) lists_.push_back({text_.size(), count, std::move(write)});
}

void ReplyText::TakeInto(std::string& out, std::size_t size) {
  while (!empty() && out.size() < size) {
    const std::size_t end = next_list_ < lists_.size() ? lists_[next_list_].offset : text_.size();
    if (taken_ < end) {
      const std::size_t count = std::min(end - taken_, size - out.size());
      out.append(text_, taken_, count);
      taken_ += count;
    } else if (item_ && !item_->empty()) {
      item_->TakeInto(out, size);
    } else if (next_item_ < lists_[next_list_].count) {
      WriteNextItem();
    } else {
      ++next_list_;
      next_item_ = 0;
    }
  }
}

void ReplyText::WriteNextItem() {
  if (!item_) item_ = std::make_unique<ReplyText>();
  ReplyText& item = *item_;
  item.text_.assign(next_item_ > 0 ? "," : "");
  item.lists_.clear();
  item.taken_ = item.next_list_ = 0;
  JsonWriter json(item.text_, &item);
  lists_[next_list_].write(next_item_++, json);
}

std::string ReplyText::TakeAll() {
  std::string all;
  TakeInto(all, std::numeric_limits<std::size_t>::max());
  return all;
}

}  // namespace lockstep
