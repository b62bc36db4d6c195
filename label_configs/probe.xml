<View>
  <Style>.pacer-status .lsf-richtext, .pacer-status .lsf-textarea__actions, .pacer-status form { display: none }</Style>
  <RectangleLabels name="box" toName="image" smart="true">
    <Label value="Person"/>
  </RectangleLabels>
  <View className="pacer-status">
    <Text name="note" value="Pacer"/>
    <TextArea name="status" toName="note" rows="1" maxSubmissions="1" smart="false"/>
  </View>
  <Image name="image" value="$image" zoom="true" maxHeight="65vh"/>
  <TextArea name="identity" toName="image" perRegion="true" editable="true" maxSubmissions="1" rows="1" placeholder="identity" smart="false"/>
  <TextArea name="cmd" toName="image" perRegion="true" rows="1" placeholder="candidates, or find TEXT" smartOnly="true"/>
</View>
