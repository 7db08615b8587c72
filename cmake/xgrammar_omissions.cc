// What the parts of XGrammar that are built refer to in the parts that are not. Nothing calls
// these.

#include <stdexcept>

#include "json_schema_converter.h"
#include "lark_converter.h"
#include "structural_tag.h"

namespace xgrammar {

constexpr const char* kOmitted = "This build of XGrammar reads only EBNF.";

Grammar JSONSchemaToGrammar(const std::string&, bool, std::optional<int>,
                            std::optional<std::pair<std::string, std::string>>, bool,
                            std::optional<int>, bool, JSONFormat, std::vector<std::string>) {
  throw std::logic_error(kOmitted);
}

Grammar LarkToGrammar(const std::string&, const std::optional<TokenizerInfo>&,
                      const std::vector<NamedGrammar>&) {
  throw std::logic_error(kOmitted);
}

Result<Grammar, StructuralTagError> StructuralTagToGrammar(const std::string&,
                                                           const std::optional<TokenizerInfo>&) {
  throw std::logic_error(kOmitted);
}

}  // namespace xgrammar
