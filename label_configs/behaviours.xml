<View>
  <Style>
    .assist .lsf-label:first-child { display: none }
    .pacer-status .lsf-richtext, .pacer-status .lsf-textarea__actions, .pacer-status form { display: none }
  </Style>
  <View style="display: flex; gap: 24px">
    <Labels name="label" toName="video" smart="false">
      <Label value="Person"/>
      <Label value="Point"/>
      <Label value="Ignore" background="#777777"/>
    </Labels>
    <View className="assist">
      <Labels name="action" toName="video" smartOnly="true" allowEmpty="true">
        <Label value="Track" hotkey="t" background="#888"/>
      </Labels>
    </View>
  </View>
  <TimelineLabels name="span" toName="video" smart="false">
    <Label value="Walking"/>
    <Label value="Standing"/>
    <Label value="Talking"/>
    <Label value="Member" background="#1f77b4"/>
    <Label value="Occluded" background="#999999"/>
    <Label value="Excluded" background="#333333"/>
    <Label value="Check" background="#e69500"/>
  </TimelineLabels>
  <Video name="video" value="$video" frameRate="$fps" height="400" timelineHeight="180"/>
  <VideoRectangle name="box" toName="video" smart="false"/>
  <View className="pacer-status">
    <Text name="note" value="Pacer"/>
    <TextArea name="status" toName="note" rows="1" maxSubmissions="1" smart="false"/>
  </View>
  <TextArea name="cmd" toName="video" perRegion="true" rows="1" placeholder="command, or help" smartOnly="true"/>
  <Choices name="shape" toName="video" perRegion="true" whenTagName="label" showInline="true" smart="false">
    <Choice value="Rectangle"/>
    <Choice value="Ellipse"/>
    <Choice value="Point"/>
  </Choices>
  <TextArea name="who" toName="video" perRegion="true" displayMode="region-list" editable="true" maxSubmissions="1" rows="1" placeholder="who" smart="false"/>
  <TextArea name="identity" toName="video" perRegion="true" editable="true" maxSubmissions="1" rows="1" placeholder="identity" smart="false"/>
</View>
