#pragma once

#include <deque>
#include <map>
#include <string>
#include <string_view>
#include <unordered_map>

#include "base/json_fwd.h"
#include "grammar/limits.h"

namespace lockstep::grammar {

// The drafts of JSON Schema, oldest first. A schema that names none is read as the latest.
enum class SchemaDraft { k3, k4, k6, k7, k2019, k2020, kUnnamed };

// Knows which draft each part of a schema document follows, and what its references mean. Borrows
// the document.
class SchemaIndex {
 public:
  SchemaIndex(const Json& document, Effort& effort);

  // `schema` is an object in the document.
  SchemaDraft DraftOf(const Json& schema) const { return scopes_.at(&schema).draft; }

  // The target of a $ref in `schema`. Throws Error unless that is in the document.
  const Json& Resolve(const Json& schema, std::string_view reference);

 private:
  // A schema with an id of its own, or the document.
  struct Resource {
    const Json* root = nullptr;
    std::string uri;
    std::map<std::string, const Json*, std::less<>> anchors;
  };
  struct Scope {
    Resource* resource = nullptr;
    SchemaDraft draft = SchemaDraft::kUnnamed;
  };
  // What a part of the document is. An id counts only in a schema.
  enum class Role { kSchema, kNamedSchemas, kOther };

  void Visit(const Json& part, Role role, Scope scope);
  void Identify(const Json& schema, Scope& scope);
  const Json* Find(const Resource& resource, std::string_view fragment);

  Effort& effort_;
  std::deque<Resource> resources_;
  std::map<std::string, const Resource*> by_uri_;
  std::unordered_map<const Json*, Scope> scopes_;
};

// The member or item of `parent` that `step` names, or null.
const Json* Child(const Json& parent, const std::string& step);

}  // namespace lockstep::grammar
