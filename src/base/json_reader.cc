#include "base/json_reader.h"

#include <cmath>

#include "base/json.h"

namespace lockstep {
namespace {

std::string StepToMember(std::string_view key) {
  constexpr std::size_t kMaxKeyBytes = 100;
  return std::string(".").append(key.substr(0, kMaxKeyBytes)) +
         (key.size() > kMaxKeyBytes ? "..." : "");
}

// If `target` lies within `from`, puts the way to it in front of `path`.
bool FindWay(const Json& from, const Json* target, std::string& path) {
  if (&from == target) return true;
  if (from.is_array()) {
    const auto& items = from.get_ref<const Json::array_t&>();
    for (std::size_t i = 0; i < items.size(); ++i) {
      if (!FindWay(items[i], target, path)) continue;
      path.insert(0, fmt::format("[{}]", i));
      return true;
    }
  } else if (from.is_object()) {
    for (const auto& [key, value] : from.get_ref<const Json::object_t&>()) {
      if (!FindWay(value, target, path)) continue;
      path.insert(0, StepToMember(key));
      return true;
    }
  }
  return false;
}

}  // namespace

JsonCursor::JsonCursor(const Json& document, const char* root_name)
    : root_(&document), root_name_(root_name) {
  MoveTo(document, "");
}

JsonCursor JsonCursor::Detached(std::string path) {
  JsonCursor cursor;
  cursor.missing_ = "." + std::move(path);
  return cursor;
}

bool JsonCursor::is_string() const { return present_ && node_->is_string(); }
bool JsonCursor::is_list() const { return present_ && node_->is_array(); }
bool JsonCursor::is_object() const { return present_ && node_->is_object(); }

std::optional<bool> JsonCursor::AsBool() const {
  if (!present_ || !node_->is_boolean()) return std::nullopt;
  return node_->get<bool>();
}

std::optional<std::int64_t> JsonCursor::AsInteger() const {
  if (!present_ || !node_->is_number()) return std::nullopt;
  if (node_->is_number_unsigned() && !std::in_range<std::int64_t>(node_->get<std::uint64_t>())) {
    return std::nullopt;
  }
  if (node_->is_number_float()) {
    const auto number = node_->get<double>();
    if (number != std::trunc(number) || std::abs(number) > 0x1p53) return std::nullopt;
  }
  return node_->get<std::int64_t>();
}

std::optional<double> JsonCursor::AsNumber() const {
  if (!present_ || !node_->is_number()) return std::nullopt;
  return node_->get<double>();
}

const std::string* JsonCursor::AsString() const {
  return present_ ? node_->get_ptr<const std::string*>() : nullptr;
}

std::string JsonCursor::Dump() const { return DumpJson(*node_); }

std::string JsonCursor::Path() const {
  std::string path = missing_;
  if (root_ != nullptr) FindWay(*root_, node_, path);
  if (*root_name_ == '\0' && path.starts_with('.')) return path.substr(1);
  return root_name_ + path;
}

std::size_t JsonCursor::size() const { return present_ ? node_->size() : 0; }

void JsonCursor::Enter(std::string_view key) {
  if (present_) {
    for (const auto& [name, value] : node_->get_ref<const Json::object_t&>()) {
      if (name == key) return MoveTo(value, name);
    }
  }
  missing_ += StepToMember(key);
  key_ = {};
  present_ = false;
}

void JsonCursor::EnterChild(std::size_t index) {
  if (node_->is_array()) return MoveTo((*node_)[index], "");
  const auto& [name, value] = *(node_->get_ref<const Json::object_t&>().begin() + index);
  MoveTo(value, name);
}

void JsonCursor::MoveTo(const Json& node, std::string_view key) {
  node_ = &node;
  key_ = key;
  present_ = !node.is_null();
}

}  // namespace lockstep
