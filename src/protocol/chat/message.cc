#include "protocol/chat/message.h"

#include <utility>

#include "protocol/requests/field.h"

namespace lockstep {
namespace {

constexpr std::int64_t kAllocationBytes = 24;  // The allocator's header and rounding.

void MeasureText(const std::string& text, MessagesSize& size) {
  size.text_bytes += std::ssize(text);
  if (text.capacity() > std::string().capacity()) {
    size.memory_bytes += kAllocationBytes + static_cast<std::int64_t>(text.capacity());
  }
}

template <typename Item>
void MeasureList(const std::vector<Item>& list, MessagesSize& size) {
  size.values += std::ssize(list);
  if (list.capacity() == 0) return;
  size.memory_bytes += kAllocationBytes + static_cast<std::int64_t>(list.capacity() * sizeof(Item));
}

void MeasureCall(const ToolCall& call, MessagesSize& size) {
  if (call.id) MeasureText(*call.id, size);
  MeasureText(call.name, size);
  if (const auto* arguments = std::get_if<std::string>(&call.arguments)) {
    MeasureText(*arguments, size);
    size.values += CountInnerValues(*arguments);
  }
}

}  // namespace

std::vector<ContentPart> TextContent(std::string_view text) {
  std::vector<ContentPart> content;
  content.emplace_back(TextPart{std::string(text)});
  return content;
}

std::string_view TextOf(const ContentPart& part) {
  return std::visit([](const TextPart& text) -> std::string_view { return text.text; }, part);
}

std::string JoinTexts(std::span<const ContentPart> content, std::string_view separator) {
  std::string joined;
  for (std::string_view before; const ContentPart& part : content) {
    joined.append(std::exchange(before, separator)).append(TextOf(part));
  }
  return joined;
}

MessagesSize Measure(const std::vector<Message>& messages) {
  MessagesSize size;
  MeasureList(messages, size);
  for (const Message& message : messages) {
    MeasureText(message.role, size);
    MeasureList(message.content, size);
    for (const ContentPart& part : message.content) {
      std::visit([&](const TextPart& text) { MeasureText(text.text, size); }, part);
    }
    for (const auto* text : {&message.name, &message.tool_call_id, &message.reasoning}) {
      if (*text) MeasureText(**text, size);
    }
    MeasureList(message.tool_calls, size);
    for (const ToolCall& call : message.tool_calls) MeasureCall(call, size);
  }
  return size;
}

}  // namespace lockstep
