"""The protobuf messages of Paddle's files. Fields that are left out here pass through a rewrite untouched."""

from typing import Any

from google.protobuf import descriptor_pb2, descriptor_pool, message_factory

_FIELDS = {
    "Program": "*blocks=1:Block",
    "Block": "index=1:int32 parent=2:int32 *vars=3:Var *ops=4:Op",
    "Var": "name=1:string type=2:VarType persistable=3:bool need_check_feed=4:bool",
    "VarType": "kind=1:int32 dense=3:Dense",
    "Dense": "tensor=1:Tensor",
    "Tensor": "dtype=1:int32 *dims=2:int64",
    "Op": "*inputs=1:Slot *outputs=2:Slot type=3:string *attrs=4:Attr",
    "Slot": "name=1:string *arguments=2:string",
    "Scalar": "kind=1:int32 b=2:bool i=3:int64 r=4:double",
    "Attr": "name=1:string kind=2:int32 i=3:int32 f=4:float s=5:string *ints=6:int32 *floats=7:float "
    "*strings=8:string b=10:bool *bools=11:bool block=12:int32 long=13:int64 *blocks=14:int32 *longs=15:int64 "
    "*doubles=16:double var=17:string *vars=18:string double=19:double scalar=20:Scalar *scalars=21:Scalar",
}
"""name=number:type, after a star if the field repeats."""


def _classes() -> dict[str, Any]:
    file, kinds = descriptor_pb2.FileDescriptorProto(name="paddle.proto"), descriptor_pb2.FieldDescriptorProto
    for name, fields in _FIELDS.items():
        message = file.message_type.add(name=name)
        for text in fields.split():
            field, number, type = text.replace(":", "=").split("=")
            label = kinds.LABEL_REPEATED if field.startswith("*") else kinds.LABEL_OPTIONAL
            typed = {"type_name": type} if type in _FIELDS else {"type": f"TYPE_{type.upper()}"}
            message.field.add(name=field.lstrip("*"), number=int(number), label=label, **typed)
    pool = descriptor_pool.DescriptorPool()
    pool.Add(file)
    return {name: message_factory.GetMessageClass(pool.FindMessageTypeByName(name)) for name in _FIELDS}


MESSAGES = _classes()
