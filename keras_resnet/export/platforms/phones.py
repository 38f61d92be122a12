"""Android and iOS, through MediaPipe. It does not antialias, so the app resizes each photo first."""

from keras_resnet.export.platforms.delivery import Checked, Delivery, runner_files
from keras_resnet.resize_rule import ResizeRule

_CHECKED = "It was run in LiteRT on this machine, and holds the metadata that MediaPipe reads."


def for_android(file: Checked) -> Delivery:
    rule = file.card.resize
    height, width = rule.size
    stretch, bicubic = _flags(rule)
    usage = f"""Add com.google.mediapipe:tasks-vision and ResizeRule.kt to the app, and the model as an asset:

val rule = ResizeRule({width}, {height}, crop = {float(rule.crop)}, stretch = {stretch}, bicubic = {bicubic})
val options = ImageClassifier.ImageClassifierOptions.builder()
    .setBaseOptions(BaseOptions.builder().setModelAssetPath("{file.name}").build()).build()
val classifier = ImageClassifier.createFromOptions(context, options)
val photo = ImageDecoder.decodeBitmap(ImageDecoder.createSource(context.contentResolver, uri)) {{
    decoder, info, _ -> decoder.setTargetSampleSize(rule.sampleSize(info.size.width, info.size.height))
}}
val outputs = classifier.classify(BitmapImageBuilder(rule.prepare(photo)).build())
    .classificationResult().classifications()
val label = outputs[0].categories()[0].categoryName()
val unknown = outputs.size > 1 && outputs[1].categories()[0].score() > 0.5"""
    return Delivery(_CHECKED, usage, runner_files("android/ResizeRule.kt"))


def for_ios(file: Checked) -> Delivery:
    rule = file.card.resize
    height, width = rule.size
    stretch, bicubic = _flags(rule)
    usage = f"""Add the MediaPipeTasksVision pod, ResizeRule.swift and {file.name} to the app:

let rule = ResizeRule(width: {width}, height: {height}, crop: {rule.crop},
    stretch: {stretch}, bicubic: {bicubic})
let options = ImageClassifierOptions()
options.baseOptions.modelAssetPath = Bundle.main.path(forResource: "{file.name}", ofType: nil)!
let image = try MPImage(uiImage: rule.prepare(photoData)!)
let outputs = try ImageClassifier(options: options).classify(image: image)
    .classificationResult.classifications
let label = outputs[0].categories[0].categoryName
let unknown = outputs.count > 1 && outputs[1].categories[0].score > 0.5"""
    return Delivery(_CHECKED, usage, runner_files("ios/ResizeRule.swift"))


def _flags(rule: ResizeRule) -> list[str]:
    return [str(flag).lower() for flag in (rule.stretch, rule.interpolation == "bicubic")]
