// The calls of MiniCPM5. A string may stand within CDATA, and other values are Python's literals.
//
//   <function name="NAME"><param name="KEY">VALUE</param></function>

#include "protocol/dialects/registry.h"
#include "protocol/dialects/shared/xml_calls.h"

namespace lockstep {

const CallMarkup& MiniCpm5Calls() {
  static const XmlCalls markup({.id = 19, .names = {"minicpm5"}},
                               {.tags = {.form = XmlTags::Form::kAttributes,
                                         .function = "<function name=",
                                         .function_end = "</function>",
                                         .parameter = "<param name=",
                                         .parameter_end = "</param>",
                                         .end_is_optional = true,
                                         .cdata = true,
                                         .python = true},
                                .gap = ""},
                               {});
  return markup;
}

}  // namespace lockstep
