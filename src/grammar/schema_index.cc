#include "grammar/schema_index.h"

#include <algorithm>
#include <charconv>
#include <filesystem>
#include <set>
#include <utility>
#include <vector>

#include "base/json.h"

namespace lockstep::grammar {
namespace {

const std::set<std::string_view> kHoldSchemas = {"additionalItems",
                                                 "additionalProperties",
                                                 "allOf",
                                                 "anyOf",
                                                 "else",
                                                 "if",
                                                 "items",
                                                 "not",
                                                 "oneOf",
                                                 "prefixItems",
                                                 "propertyNames",
                                                 "then"};
const std::set<std::string_view> kHoldNamedSchemas = {
    "$defs", "definitions", "dependencies", "dependentSchemas", "patternProperties", "properties"};

// The member `key` of `schema` if that is a string, and otherwise nothing.
std::string_view StringMember(const Json& schema, const char* key) {
  const Json* member = Child(schema, key);
  if (member == nullptr || !member->is_string()) return {};
  return member->get_ref<const std::string&>();
}

SchemaDraft NamedDraft(std::string_view uri) {
  for (const auto& [name, draft] : {std::pair{"draft-03", SchemaDraft::k3},
                                    {"draft-04", SchemaDraft::k4},
                                    {"draft-06", SchemaDraft::k6},
                                    {"draft-07", SchemaDraft::k7},
                                    {"2019-09", SchemaDraft::k2019},
                                    {"2020-12", SchemaDraft::k2020}}) {
    if (uri.find(name) != std::string_view::npos) return draft;
  }
  return SchemaDraft::kUnnamed;
}

// What stands before and after the "#" of a URI.
std::pair<std::string_view, std::string_view> SplitFragment(std::string_view uri) {
  const std::size_t mark = std::min(uri.find('#'), uri.size());
  return {uri.substr(0, mark), uri.substr(std::min(mark + 1, uri.size()))};
}

// Resolves `uri` against `base`, an earlier result. Results are only compared, so they are
// normalised as paths, which makes "http:/" of "http://".
std::string AbsoluteUri(const std::string& base, std::string_view uri) {
  std::size_t kept = base.rfind('/') + 1;
  if (uri.find(':') < uri.find('/')) {
    kept = 0;
  } else if (uri.starts_with("//")) {
    kept = base.find(':') + 1;
  } else if (uri.starts_with('/')) {
    const std::size_t scheme = base.find(":/");
    kept = scheme == std::string::npos ? 0 : base.find('/', scheme + 2);
  }
  return std::filesystem::path(base.substr(0, kept).append(uri)).lexically_normal().string();
}

// The steps of a fragment that is empty or begins with a slash, decoded as a URI and then as a JSON
// Pointer.
std::vector<std::string> PointerSteps(std::string_view fragment) {
  std::string pointer;
  for (std::size_t at = 0; at < fragment.size(); ++at) {
    const std::string_view hex = fragment.substr(at + 1, 2);
    unsigned char byte = 0;
    const bool encoded = fragment[at] == '%' && hex.size() == 2 &&
                         std::from_chars(hex.begin(), hex.end(), byte, 16).ptr == hex.end();
    pointer += encoded ? static_cast<char>(byte) : fragment[at];
    if (encoded) at += 2;
  }
  std::vector<std::string> steps;
  for (std::size_t at = 0; at < pointer.size(); ++at) {
    if (pointer[at] == '/') {
      steps.emplace_back();
    } else if (pointer[at] == '~' && (pointer[at + 1] == '0' || pointer[at + 1] == '1')) {
      steps.back() += pointer[++at] == '0' ? '~' : '/';
    } else {
      steps.back() += pointer[at];
    }
  }
  return steps;
}

}  // namespace

const Json* Child(const Json& parent, const std::string& step) {
  if (parent.is_object()) {
    const auto child = parent.find(step);
    return child == parent.end() ? nullptr : &*child;
  }
  std::size_t index = parent.size();
  std::from_chars(step.data(), step.data() + step.size(), index);
  const bool found = parent.is_array() && index < parent.size() && std::to_string(index) == step;
  return found ? &parent[index] : nullptr;
}

SchemaIndex::SchemaIndex(const Json& document, Effort& effort) : effort_(effort) {
  Visit(document, Role::kSchema, {&resources_.emplace_back(Resource{&document})});
}

void SchemaIndex::Visit(const Json& part, Role role, Scope scope) {
  if (part.is_array()) {
    for (const Json& item : part) Visit(item, role, scope);
  }
  if (!part.is_object()) return;
  if (role == Role::kSchema) Identify(part, scope);
  scopes_[&part] = scope;
  for (const auto& [key, member] : part.get_ref<const Json::object_t&>()) {
    Role inner = role == Role::kNamedSchemas ? Role::kSchema : Role::kOther;
    if (role == Role::kSchema && kHoldSchemas.contains(key)) inner = Role::kSchema;
    if (role == Role::kSchema && kHoldNamedSchemas.contains(key)) inner = Role::kNamedSchemas;
    Visit(member, inner, scope);
  }
}

void SchemaIndex::Identify(const Json& schema, Scope& scope) {
  if (const std::string_view uri = StringMember(schema, "$schema"); !uri.empty()) {
    scope.draft = NamedDraft(uri);
  }
  // Up to draft 7, nothing beside $ref counts.
  const bool counts = scope.draft > SchemaDraft::k7 || !schema.contains("$ref");
  const auto [uri, fragment] =
      SplitFragment(StringMember(schema, scope.draft <= SchemaDraft::k4 ? "id" : "$id"));
  if (!uri.empty() && (counts || scope.resource->root == &schema)) {
    effort_.Spend(100 + 8 * (scope.resource->uri.size() + uri.size()));
    scope.resource =
        &resources_.emplace_back(Resource{&schema, AbsoluteUri(scope.resource->uri, uri)});
    by_uri_.try_emplace(scope.resource->uri, scope.resource);
  }
  // An anchor in another draft's spelling gives way to one in the schema's own.
  const auto add = [&](std::string_view anchor, bool is_own) {
    if (anchor.empty()) return;
    const auto entry = scope.resource->anchors.emplace(anchor, &schema).first;
    if (is_own) entry->second = &schema;
  };
  const bool is_old = scope.draft <= SchemaDraft::k7;
  add(fragment, is_old && counts);
  for (const char* key : {"$anchor", "$dynamicAnchor"}) add(StringMember(schema, key), !is_old);
}

const Json* SchemaIndex::Find(const Resource& resource, std::string_view fragment) {
  if (!fragment.empty() && !fragment.starts_with('/')) {
    const auto anchor = resource.anchors.find(fragment);
    return anchor == resource.anchors.end() ? nullptr : anchor->second;
  }
  const Json* target = resource.root;
  for (const std::string& step : PointerSteps(fragment)) {
    effort_.Spend(target->size() / 2);
    target = Child(*target, step);
    if (target == nullptr) break;
  }
  return target;
}

const Json& SchemaIndex::Resolve(const Json& schema, std::string_view reference) {
  const auto [uri, fragment] = SplitFragment(reference);
  const Resource* resource = scopes_.at(&schema).resource;
  if (resource->root == &schema && &schema != resources_.front().root &&
      DraftOf(schema) == SchemaDraft::kUnnamed && !uri.empty()) {
    throw Error("The drafts disagree on what it means beside '$id'. Name one in '$schema'.");
  }
  if (!uri.empty()) {
    effort_.Spend(8 * (resource->uri.size() + uri.size()));
    const auto named = by_uri_.find(AbsoluteUri(resource->uri, uri));
    if (named == by_uri_.end()) {
      throw Error("'{}' is outside this schema. Copy its target into $defs.", Excerpt(reference));
    }
    resource = named->second;
  }
  const Json* target = Find(*resource, fragment);
  // Many schemas use ids as labels, and still mean the whole document by "#".
  if (target == nullptr && uri.empty()) target = Find(resources_.front(), fragment);
  if (target == nullptr) throw Error("'{}' leads nowhere.", Excerpt(reference));
  return *target;
}

}  // namespace lockstep::grammar
