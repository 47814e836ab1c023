// Stands in for a header that the wheel leaves out. TVM's runtime/metadata.h names this class,
// and nothing that the bridge compiles uses it.
#ifndef TVM_SUPPORT_SPAN_H_
#define TVM_SUPPORT_SPAN_H_

namespace tvm {
namespace support {

template <typename Element, typename Wrapper>
class Span {
 public:
  Span(Element* /*begin*/, Element* /*end*/) {}
};

}  // namespace support
}  // namespace tvm

#endif  // TVM_SUPPORT_SPAN_H_
